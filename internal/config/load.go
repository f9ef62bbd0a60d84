package config

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/weirproject/weir/internal/setting"
)

// Source is a config file's name and content. The zero value is no file.
type Source struct {
	File string
	Text []byte
}

// Read reads a config file. With an empty name it gives no file.
func Read(file string) (Source, error) {
	if file == "" {
		return Source{}, nil
	}
	text, err := os.ReadFile(file)
	return Source{file, text}, err
}

// Load decodes a config over the defaults and checks it. Unless listenHost is
// empty, every listener moves there. The config is of use only if the problems
// hold no error.
func Load(source Source, listenHost string) (*Config, Problems) {
	cfg := Default()
	root, problems := decode(source, cfg)
	if len(problems) == 0 {
		if listenHost != "" {
			for _, listener := range cfg.listeners() {
				listener.MoveTo(listenHost)
			}
		}
		report := setting.NewReport()
		cfg.check(report)
		for _, f := range report.Findings() {
			problems = append(problems, Problem{Line: lineOf(root, f.Path), Path: f.Path, Message: f.Message, Warning: f.Warning})
		}
	}
	for i := range problems {
		problems[i].File = source.File
	}
	slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return cfg, problems
}

func decode(source Source, cfg *Config) (*yaml.Node, Problems) {
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(source.Text))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return &document, nil
	} else if err != nil {
		return nil, yamlProblems(err)
	}
	if err := decoder.Decode(&second); err != nil && !errors.Is(err, io.EOF) {
		return nil, yamlProblems(err)
	} else if err == nil && second.Content[0].ShortTag() != "!!null" {
		return nil, Problems{{Line: second.Line, Message: "a second YAML document starts here; the config is one"}}
	}
	root := document.Content[0]
	folder, err := filepath.Abs(filepath.Dir(source.File))
	if err != nil {
		return nil, Problems{{Message: err.Error()}}
	}
	w := walker{folder: folder, lookup: os.LookupEnv, expanded: map[*yaml.Node]bool{}}
	w.walk(root, reflect.TypeFor[Config](), nil)
	if len(w.problems) > 0 {
		return nil, w.problems
	}
	return root, yamlProblems(root.Load(cfg, yaml.WithKnownFields()))
}

func yamlProblems(err error) (problems Problems) {
	if many, ok := errors.AsType[*yaml.LoadErrors](err); ok {
		for _, one := range many.Errors {
			problems = append(problems, Problem{Line: one.Mark.Line, Message: one.Message})
		}
	} else if one, ok := errors.AsType[*yaml.LoadError](err); ok {
		problems = Problems{{Line: one.Mark.Line, Message: one.Message}}
	} else if err != nil {
		problems = Problems{{Message: err.Error()}}
	}
	return problems
}
