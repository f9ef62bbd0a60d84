package push

import "github.com/weirproject/weir/bench/harness"

func publishLatency(b *harness.B) {}
