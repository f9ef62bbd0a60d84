package config

import "github.com/weirproject/weir/internal/datadir"

// FillSecrets takes the secrets that the config lacks from the data folder,
// and makes them there the first time.
func (c *Config) FillSecrets(data datadir.Dir) (err error) {
	if c.Admin.Key == "" {
		if c.Admin.Key, err = data.Secret(datadir.AdminKey); err != nil {
			return err
		}
	}
	return c.FillTokenSecret(data)
}

// FillTokenSecret is FillSecrets for auth.secret alone.
func (c *Config) FillTokenSecret(data datadir.Dir) (err error) {
	if c.Auth.Secret == "" && c.Auth.JWKS == "" {
		c.Auth.Secret, err = data.Secret(datadir.TokenSecret)
	}
	return err
}
