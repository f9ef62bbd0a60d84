package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/template"

	"github.com/go-sql-driver/mysql"
	"github.com/pressly/goose/v3"
)

// Schema is one package's tables, as a history. A released version never
// changes: a change is a new version at the end.
//
// A statement is a text/template, written once for both databases:
//
//	{{id N}}     up to N bytes that compare byte for byte; bind a Go string
//	{{bytes N}}  up to N raw bytes; bind a []byte
//	{{text}}     text of any length; bind a string
//	{{blob}}     raw bytes of any length; bind a []byte
//	{{serial}}   a 64-bit primary key that counts up and is never reused
//	{{clustered}}  after a table's closing bracket: rows are kept in primary key order
//	{{if mysql}} … {{else}} … {{end}}  a real difference; an empty statement is skipped
//
// In SQLite a string never equals a []byte, so keep to the Go types above.
type Schema struct {
	Name     string
	Versions [][]string
}

func (s Schema) versionTable() string { return "weir_version_" + s.Name }

// migrate brings every schema up to date, or changes nothing if one of them is
// from a newer Weir.
func migrate(ctx context.Context, pool *sql.DB, dialect Dialect, schemas []Schema) error {
	if dialect == MySQL {
		unlock, err := lockMigrations(ctx, pool)
		if err != nil {
			return err
		}
		defer unlock()
	}
	behind, err := schemasBehind(ctx, pool, schemas)
	if err != nil {
		return err
	}
	for _, schema := range behind {
		if err := schema.apply(ctx, pool, dialect); err != nil {
			return fmt.Errorf("migrating the %s tables: %w", schema.Name, err)
		}
	}
	return nil
}

func schemasBehind(ctx context.Context, pool *sql.DB, schemas []Schema) (behind []Schema, err error) {
	for _, schema := range schemas {
		var version int
		// A missing table is version 0. Any other fault shows again when migrating.
		_ = pool.QueryRowContext(ctx, `SELECT MAX(version_id) FROM `+schema.versionTable()).Scan(&version)
		if version > len(schema.Versions) {
			return nil, fmt.Errorf("it is from a newer Weir (%s tables at version %d, and this one knows %d); nothing was changed",
				schema.Name, version, len(schema.Versions))
		}
		if version < len(schema.Versions) {
			behind = append(behind, schema)
		}
	}
	return behind, nil
}

// lockMigrations makes nodes that start together migrate once.
func lockMigrations(ctx context.Context, pool *sql.DB) (unlock func(), err error) {
	const name = `SHA2(CONCAT('weir.migrate.', DATABASE()), 224)`
	conn, err := pool.Conn(ctx)
	if err != nil {
		return nil, err
	}
	var held sql.NullBool
	if err = conn.QueryRowContext(ctx, `SELECT GET_LOCK(`+name+`, 600)`).Scan(&held); err == nil && !held.Bool {
		err = errors.New("another node has been migrating it for ten minutes")
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return func() {
		_, _ = conn.ExecContext(ctx, `DO RELEASE_LOCK(`+name+`)`) // closing the pool releases it too
		conn.Close()
	}, nil
}

func (s Schema) apply(ctx context.Context, pool *sql.DB, dialect Dialect) error {
	migrations := make([]*goose.Migration, len(s.Versions))
	for i, statements := range s.Versions {
		migrations[i] = goose.NewGoMigration(int64(i+1), &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
			return runStatements(ctx, tx, dialect, statements)
		}}, nil)
	}
	gooseDialect := goose.DialectSQLite3
	if dialect == MySQL {
		gooseDialect = goose.DialectMySQL
	}
	provider, err := goose.NewProvider(gooseDialect, pool, nil,
		goose.WithTableName(s.versionTable()), goose.WithGoMigrations(migrations...), goose.WithDisableGlobalRegistry(true))
	if err == nil {
		_, err = provider.Up(ctx)
	}
	return err
}

func runStatements(ctx context.Context, tx *sql.Tx, dialect Dialect, statements []string) error {
	for _, source := range statements {
		statement, err := dialect.render(source)
		if err != nil {
			return err
		}
		if strings.TrimSpace(statement) == "" {
			continue
		}
		if _, err := tx.ExecContext(ctx, statement); err != nil && !doneBefore(err) {
			return err
		}
	}
	return nil
}

// doneBefore lets a migration that was killed halfway run again: MySQL commits
// each change to a table by itself.
func doneBefore(err error) bool {
	const tableExists, columnExists, indexExists, rowExists = 1050, 1060, 1061, 1062
	e, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && slices.Contains([]uint16{tableExists, columnExists, indexExists, rowExists}, e.Number)
}

func (d Dialect) render(statement string) (string, error) {
	fixed := func(sqlite, mysql string) func() string { return func() string { return d.Pick(sqlite, mysql) } }
	sized := func(sqlite string) func(int) string {
		return func(n int) string { return d.Pick(sqlite, fmt.Sprintf("VARBINARY(%d)", n)) }
	}
	parsed, err := template.New("statement").Funcs(template.FuncMap{
		"id":        sized("TEXT"),
		"bytes":     sized("BLOB"),
		"text":      fixed("TEXT", "MEDIUMTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"),
		"blob":      fixed("BLOB", "LONGBLOB"),
		"serial":    fixed("INTEGER PRIMARY KEY AUTOINCREMENT", "BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY"),
		"clustered": fixed("WITHOUT ROWID", ""),
		"mysql":     func() bool { return d == MySQL },
	}).Parse(statement)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = parsed.Execute(&out, nil)
	return out.String(), err
}
