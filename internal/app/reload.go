package app

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"reflect"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/config"
)

const (
	// The file is polled, not watched: that also sees a ConfigMap's swapped symlink.
	configPoll      = 300 * time.Millisecond
	certificatePoll = time.Minute
)

type reloader struct {
	mu       sync.Mutex
	hooks    []func(*config.Config) error
	tried    []byte          // the file as last loaded or refused
	warnings config.Problems // of the config at the start
	refused  prometheus.Gauge
}

// Reloaded is the answer to a reload.
type Reloaded struct {
	NeedsRestart []string `json:"needs_restart" doc:"Changed sections that take effect only at the next start"`
}

// onReload hands apply each new config that has passed its checks. After an
// error from apply the old one must still be whole and in force.
func (a *App) onReload(apply func(*config.Config) error) {
	a.reloader.hooks = append(a.reloader.hooks, apply)
}

func (a *App) registerReload() {
	a.reloader.refused = promauto.With(a.metrics).NewGauge(prometheus.GaugeOpts{
		Name: "weir_config_refused", Help: "1 while the config file was refused and an older one is running.",
	})
	admin.Register(a.api, admin.ScopeAdmin, huma.Operation{
		OperationID: "reload", Method: http.MethodPost, Path: "/api/reload", Summary: "Read this node's config file again", Tags: []string{"node"},
	}, func(context.Context, *struct{}) (*admin.Body[Reloaded], error) {
		result, err := a.reload()
		if err != nil {
			return nil, admin.Invalid("%v", err)
		}
		return &admin.Body[Reloaded]{Body: result}, nil
	})
}

func (a *App) watchConfig(ctx context.Context, hangups <-chan os.Signal) {
	poll, certificates := time.NewTicker(configPoll), time.NewTicker(certificatePoll)
	defer poll.Stop()
	defer certificates.Stop()
	var before []byte
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			_, _ = a.reload() // it logs its result
		case <-certificates.C:
			a.reloadCertificates()
		case <-poll.C:
			// Waiting for two equal reads passes over a file that is being written.
			source, err := config.Read(a.options.ConfigFile)
			if err == nil && len(source.Text) > 0 && bytes.Equal(source.Text, before) && a.isUntried(source.Text) {
				_, _ = a.reload()
			}
			before = source.Text
		}
	}
}

func (a *App) isUntried(text []byte) bool {
	a.reloader.mu.Lock()
	defer a.reloader.mu.Unlock()
	return !bytes.Equal(text, a.reloader.tried)
}

func (a *App) reload() (Reloaded, error) {
	a.reloader.mu.Lock()
	defer a.reloader.mu.Unlock()
	a.reloadCertificates()
	cfg, err := a.applyFileLocked()
	if err != nil {
		a.reloader.refused.Set(1)
		a.log.Error("config refused; the old one keeps running", "error", err)
		return Reloaded{}, err
	}
	a.reloader.refused.Set(0)
	result := Reloaded{NeedsRestart: needsRestart(a.cfg, cfg)}
	a.log.Info("config reloaded")
	if len(result.NeedsRestart) > 0 {
		a.log.Warn("some changes take effect only at the next start", "sections", result.NeedsRestart)
	}
	return result, nil
}

// readConfig takes a file that is still awaited as no file. One that was read
// and has gone is an error, so that moving it away removes no route.
func (a *App) readConfig() (config.Source, error) {
	source, err := config.Read(a.options.ConfigFile)
	if a.options.ConfigAwaited && a.reloader.tried == nil && errors.Is(err, fs.ErrNotExist) {
		return config.Source{}, nil
	}
	return source, err
}

func (a *App) applyFileLocked() (*config.Config, error) {
	source, err := a.readConfig()
	if err != nil {
		return nil, err
	}
	a.reloader.tried = source.Text
	cfg, problems := config.Load(source, a.options.ListenHost)
	if err := problems.Err(); err != nil {
		return nil, err
	}
	if err := cfg.FillSecrets(a.options.Data); err != nil {
		return nil, err
	}
	for _, apply := range a.reloader.hooks {
		if err := apply(cfg); err != nil {
			return nil, err
		}
	}
	a.logWarnings(problems)
	return cfg, nil
}

func (a *App) reloadCertificates() {
	for _, l := range a.listeners {
		if err := l.ReloadCertificate(); err != nil {
			a.log.Error("certificate refused; the old one stays", "error", err)
		}
	}
}

func (a *App) logWarnings(warnings config.Problems) {
	for _, warning := range warnings {
		a.log.Warn(warning.String())
	}
}

// needsRestart names the changed sections that a reload does not apply: all
// but the sources and the gateway, whose listener also stays.
func needsRestart(running, next *config.Config) []string {
	changed := []string{}
	if !reflect.DeepEqual(running.Gateway.Config, next.Gateway.Config) {
		changed = append(changed, "gateway's listener")
	}
	for field, value := range reflect.ValueOf(*running).Fields() {
		name := field.Tag.Get("yaml")
		if name != "sources" && name != "gateway" && !reflect.DeepEqual(value.Interface(), reflect.ValueOf(*next).FieldByIndex(field.Index).Interface()) {
			changed = append(changed, name)
		}
	}
	return changed
}
