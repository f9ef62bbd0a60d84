package source

import "github.com/weirproject/weir/internal/setting"

// Configs is the sources section.
type Configs map[string]struct{}

// Check reports what is wrong with c.
func (Configs) Check(setting.Report) {}
