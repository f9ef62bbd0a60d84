package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/config"
	"github.com/weirproject/weir/internal/datadir"
)

const (
	defaultConfigFile = "weir.yaml"
	keyVariable       = "WEIR_ADMIN_KEY"
)

// globals are the flags that every command takes.
type globals struct {
	config, data, server string
}

func (g *globals) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&g.config, "config", "", "the config `file` (default "+defaultConfigFile+", where it exists)")
	flags.StringVar(&g.data, "data", "weir-data", "the data `folder`")
	flags.StringVar(&g.server, "server", "", "the `URL` of another node's admin API, whose key is in "+keyVariable)
}

func (g *globals) dataDir() datadir.Dir { return datadir.Dir(g.data) }

// configFile is empty when there is no file.
func (g *globals) configFile() string {
	if _, err := os.Lstat(defaultConfigFile); g.config == "" && err == nil {
		return defaultConfigFile
	}
	return g.config
}

func (g *globals) loadConfig() (*config.Config, error) {
	source, err := config.Read(g.configFile())
	if err != nil {
		return nil, err
	}
	cfg, problems := config.Load(source, "")
	return cfg, problems.Err()
}

// client finds the running server's admin API and its key.
func (g *globals) client() (*admin.Client, error) {
	// A redirect would carry the key along, to any host.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := &admin.Client{URL: g.server, Key: os.Getenv(keyVariable), HTTP: &http.Client{CheckRedirect: stay}}
	if client.URL != "" {
		if !strings.Contains(client.URL, "://") {
			return nil, errors.New("--server takes a URL, such as http://" + client.URL)
		}
		if client.Key == "" {
			return nil, errors.New("--server needs that server's key in " + keyVariable)
		}
		return client, nil
	}
	running, _ := g.dataDir().Read(datadir.AdminURL) // absent when no server uses this folder
	cfg, err := g.loadConfig()
	if err != nil {
		// A server outlives a broken file, and this shell may lack its secrets. Neither may keep an operator from a switch.
		generated, _ := g.dataDir().Read(datadir.AdminKey)
		if client.URL, client.Key = running, cmp.Or(client.Key, generated); client.URL == "" || client.Key == "" {
			return nil, err
		}
		return client, nil
	}
	client.URL = cmp.Or(running, cfg.Admin.URL())
	if cfg.Admin.TLS != nil {
		pinned, err := cfg.Admin.TLS.Pinned()
		if err != nil {
			return nil, err
		}
		client.HTTP.Transport = &http.Transport{TLSClientConfig: pinned}
	}
	if client.Key = cmp.Or(client.Key, cfg.Admin.Key); client.Key != "" {
		return client, nil
	}
	if client.Key, err = g.dataDir().Read(datadir.AdminKey); errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("no server has run on the data folder %s; start `weir serve`, or point at one with --data or --server", g.data)
	}
	return client, err
}

// call makes one call to the running server. See [admin.Client.Call].
func (g *globals) call(cmd *cobra.Command, method, path string, in, out any) error {
	client, err := g.client()
	if err != nil {
		return err
	}
	return client.Call(cmd.Context(), method, path, in, out)
}
