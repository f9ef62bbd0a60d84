package setting

// Path names a file. The config package resolves a relative one against the
// folder of weir.yaml, so the working directory does not matter.
type Path string
