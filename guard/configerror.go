package guard

import "strings"

// ConfigError is one wrong setting.
type ConfigError struct {
	Path    []string // the setting's keys, as YAML spells them
	Message string
}

func (e *ConfigError) Error() string {
	return "guard: " + strings.Join(e.Path, ".") + " " + e.Message
}

type faults []*ConfigError

func (f *faults) require(holds bool, message string, path ...string) {
	if !holds {
		*f = append(*f, &ConfigError{Path: path, Message: message})
	}
}

func (f *faults) positive(holds bool, path ...string) {
	f.require(holds, "must be above zero", path...)
}

func (f *faults) share(value float64, path ...string) {
	f.require(value > 0 && value <= 1, "must be a share between 0 and 1, such as 0.4", path...)
}
