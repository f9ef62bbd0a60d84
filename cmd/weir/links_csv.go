package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weirproject/weir/internal/links/importer"
)

func importLinksCommand(g *globals) *cobra.Command {
	var dryRun bool
	var dateOrder, zone string
	cmd := &cobra.Command{
		Use: "import FILE", Short: "Import a CSV export of Bitly, YOURLS, Shlink or Weir", Args: cobra.ExactArgs(1),
		Long: "Import a CSV export of Bitly, YOURLS, Shlink or Weir; - reads standard input.\n" +
			"No link that exists is changed. The exit code is 1 if any row failed.",
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := g.client()
			if err != nil {
				return err
			}
			file, size, err := openInput(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			query := url.Values{"dry_run": {strconv.FormatBool(dryRun)}, "date_order": {dateOrder}, "tz": {zone}}
			bar := newProgressBar("importing", size)
			answer, err := client.Stream(cmd.Context(), http.MethodPost, "/api/links:import?"+query.Encode(), "text/csv", io.TeeReader(file, bar))
			if err := errors.Join(err, bar.Finish()); err != nil {
				return err
			}
			defer answer.Body.Close()
			var report importer.Report
			if err := json.NewDecoder(answer.Body).Decode(&report); err != nil {
				return err
			}
			return printImportReport(cmd.OutOrStdout(), &report)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&dryRun, "dry-run", false, "report, and store nothing")
	flags.StringVar(&dateOrder, "date-order", "", "the `order` in a date such as 01/02/2024: dmy or mdy")
	flags.StringVar(&zone, "tz", "UTC", "the time `zone` of times that name none")
	return cmd
}

// openInput gives the size -1 where it is not known.
func openInput(name string) (file *os.File, size int64, err error) {
	if name == "-" {
		return os.Stdin, -1, nil
	}
	info, err := os.Stat(name)
	if err != nil {
		return nil, 0, err
	}
	if info.IsDir() {
		return nil, 0, fmt.Errorf("%s is a folder", name)
	}
	if size = info.Size(); size == 0 { // or a pipe
		size = -1
	}
	file, err = os.Open(name)
	return file, size, err
}

func printImportReport(out io.Writer, report *importer.Report) error {
	for _, fault := range report.Errors {
		fmt.Fprintln(out, fault.Error())
	}
	if more := report.Failed - len(report.Errors); more > 0 {
		fmt.Fprintf(out, "and %d more\n", more)
	}
	for _, host := range report.UnknownHosts {
		fmt.Fprintf(out, "%q is not a configured domain, so its links go to the default one\n", host)
	}
	if len(report.IgnoredColumns) > 0 {
		fmt.Fprintf(out, "These columns are not read: %q\n", report.IgnoredColumns)
	}
	if report.DryRun {
		fmt.Fprint(out, "Dry run, nothing was stored: ")
	}
	fmt.Fprintf(out, "%d imported, %d skipped, %d failed\n", report.Imported, report.Skipped, report.Failed)
	if report.Failed > 0 {
		return errors.New("some rows failed; fix them and run it again, which skips the rest")
	}
	return nil
}

func exportLinksCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "export [FILE]", Short: "Write every link as CSV, to FILE or standard output", Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := g.client()
			if err != nil {
				return err
			}
			answer, err := client.Stream(cmd.Context(), http.MethodGet, "/api/links:export", "", nil)
			if err != nil {
				return err
			}
			defer answer.Body.Close()
			if len(args) == 0 || args[0] == "-" {
				_, err = io.Copy(cmd.OutOrStdout(), answer.Body)
				return err
			}
			bar := newProgressBar("exporting", -1)
			return errors.Join(writeWhole(args[0], io.TeeReader(answer.Body, bar)), bar.Finish())
		},
	}
}

// writeWhole leaves an earlier file of that name alone unless all of content arrives.
func writeWhole(name string, content io.Reader) error {
	if info, err := os.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file; leave it out and redirect standard output", name)
	}
	partial, err := os.CreateTemp(filepath.Dir(name), filepath.Base(name)+".*.partial")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	_, err = io.Copy(partial, content)
	if err := errors.Join(err, partial.Close()); err != nil {
		return fmt.Errorf("%s was not written: %w", name, err)
	}
	return os.Rename(partial.Name(), name)
}

// newProgressBar counts the bytes written to it, and shows only on a terminal.
func newProgressBar(doing string, size int64) *progressbar.ProgressBar {
	return progressbar.NewOptions64(size,
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))), progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetDescription(doing), progressbar.OptionShowBytes(true), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
}
