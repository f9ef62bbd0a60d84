// Package deploy_test checks what is in deploy/ against the built binary.
package deploy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/weirproject/weir/internal/config"
	"github.com/weirproject/weir/internal/testbed"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(testbed.Root(), path))
	must(t, err)
	return string(content)
}

// load also checks that a supervisor who kills after patience lets the drain end.
func load(t *testing.T, text string, patience time.Duration) *config.Config {
	t.Helper()
	for _, name := range []string{"DB_PASSWORD", "JWT_SECRET", "WEIR_ADMIN_KEY"} {
		t.Setenv(name, strings.Repeat("s", 32))
	}
	cfg, problems := config.Load(config.Source{File: "weir.yaml", Text: []byte(text)}, "")
	must(t, problems.Err())
	if needed := cfg.Shutdown.Delay + cfg.Shutdown.Grace + 5*time.Second; patience < needed {
		t.Errorf("it is killed after %s, and the drain may need %s", patience, needed)
	}
	return cfg
}

func TestTheUnitLetsItsConfigDrain(t *testing.T) {
	patience, err := time.ParseDuration(regexp.MustCompile(`TimeoutStopSec=(\d+)`).FindStringSubmatch(read(t, "deploy/debian/weir.service"))[1] + "s")
	must(t, err)
	load(t, read(t, "deploy/debian/weir.yaml"), patience)
}

func TestTheComposeFileAndTheImageFitTheirConfig(t *testing.T) {
	var compose struct {
		Services map[string]struct {
			Environment map[string]string
			Patience    time.Duration `yaml:"stop_grace_period"`
		}
	}
	must(t, yaml.Unmarshal([]byte(read(t, "deploy/compose/compose.yaml")), &compose))
	text := read(t, "deploy/compose/weir.yaml")
	cfg := load(t, text, compose.Services["weir"].Patience)
	for _, name := range regexp.MustCompile(`\$\{(\w+)\}`).FindAllStringSubmatch(text, -1) {
		if compose.Services["weir"].Environment[name[1]] == "" {
			t.Errorf("the container is not given %s", name[1])
		}
	}

	image := read(t, "deploy/Dockerfile")
	for _, copied := range regexp.MustCompile(`(?m)^COPY ([a-z].*) \S+$`).FindAllStringSubmatch(image, -1) {
		for name := range strings.FieldsSeq(copied[1]) {
			if _, err := os.Stat(filepath.Join(testbed.Root(), name)); err != nil || !strings.Contains(read(t, "deploy/Dockerfile.dockerignore"), "!"+name+"\n") {
				t.Errorf("%s is missing from the build's context", name)
			}
		}
	}
	if goVersion := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindStringSubmatch(read(t, "go.mod"))[1]; !strings.Contains(image, "golang:"+goVersion+" ") {
		t.Errorf("the image is not built with Go %s", goVersion)
	}
	exposed := strings.Fields(regexp.MustCompile(`EXPOSE (.*)`).FindStringSubmatch(image)[1])
	for name, address := range addresses(cfg) {
		if _, port, _ := strings.Cut(address, ":"); !slices.Contains(exposed, port) {
			t.Errorf("the port of %s is not exposed", name)
		}
	}
}

func addresses(cfg *config.Config) map[string]string {
	return map[string]string{
		"links": cfg.Links.Listen, "gateway": cfg.Gateway.Listen, "push": cfg.Push.Listen, "admin": cfg.Admin.Listen, "diagnostics": cfg.Diagnostics.Listen,
	}
}

type probe struct {
	Get      struct{ Path, Port string } `yaml:"httpGet"`
	Period   int                         `yaml:"periodSeconds"`
	Failures int                         `yaml:"failureThreshold"`
}

type port struct {
	Name      string
	Port      int
	Container int `yaml:"containerPort"`
}

type manifest struct {
	Data map[string]string
	Spec struct {
		Ports    []port
		Template struct {
			Spec struct {
				Patience   int `yaml:"terminationGracePeriodSeconds"`
				Containers []struct {
					Ports []port
					Live  probe `yaml:"livenessProbe"`
					Ready probe `yaml:"readinessProbe"`
				}
			}
		}
	}
}

func TestTheKubernetesManifestsFitTheirConfig(t *testing.T) {
	var manifests []manifest
	must(t, yaml.Load([]byte(read(t, "deploy/kubernetes.yaml")), &manifests, yaml.WithAllDocuments()))
	pod := manifests[1].Spec.Template.Spec
	cfg := load(t, manifests[0].Data["weir.yaml"], time.Duration(pod.Patience)*time.Second)
	weir := pod.Containers[0]
	ports := weir.Ports
	for _, m := range manifests {
		ports = append(ports, m.Spec.Ports...)
	}
	for _, p := range ports {
		if got := addresses(cfg)[p.Name]; got != fmt.Sprint(":", p.Port+p.Container) {
			t.Errorf("%+v is served at %q", p, got)
		}
	}
	if got := fmt.Sprint(weir.Live.Get, weir.Ready.Get); got != "{/healthz diagnostics} {/readyz diagnostics}" {
		t.Errorf("the probes are %s", got)
	}
	if notice := time.Duration(weir.Ready.Period*weir.Ready.Failures) * time.Second; notice == 0 || notice >= cfg.Shutdown.Delay {
		t.Errorf("failing readiness takes %s to notice, and the listeners close after %s", notice, cfg.Shutdown.Delay)
	}
}
