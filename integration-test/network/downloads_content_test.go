//go:build integration

package network

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"testing"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/internal/failure"
)

func TestFileURIsLoseTheirGzipEncodingAndAStepsFilesKeepIt(t *testing.T) {
	t.Parallel()
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	fmt.Fprint(writer, "#!/bin/sh\r\nmark unpacked\r\n")
	bed.Must(t, writer.Close())
	v := bed.NewVM(t)
	known := serveAtEveryHost(v, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"1"`)
		if r.Header.Get("If-None-Match") == `"1"` {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		fmt.Fprint(w, packed.String())
	}))
	const url = "https://ours.blob.core.windows.net/scripts/job"
	step := bed.Settings{Public: known + "steps: [{name: kept, when: everyUpdate, files: [" + url + "], run: gzip -t <job && mark}]"}
	bed.WantSuccess(t, v.Deploy(step))
	bed.WantSuccess(t, v.Deploy(bed.Settings{Public: known + fmt.Sprintf(waysToRunABlob["Custom Script"], url, "job")}))
	bed.WantSuccess(t, v.Deploy(step))
	v.WantMarks("kept", "unpacked", "kept")
}

func TestAWebPageInPlaceOfAFileIsNamed(t *testing.T) {
	t.Parallel()
	const (
		page = "\n\n<!DOCTYPE html>\n<html><title>Sign in</title></html>\n"
		url  = "https://code.test/owner/repository/blob/main/job.sh"
	)
	deploy := func(t *testing.T, settings string) bed.VM {
		v := bed.NewVM(t)
		known := serveAtEveryHost(v, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page) }))
		v.Send(bed.Settings{Public: known + settings})
		return v
	}
	const trusted = "trustedSources: ['https://code.test']\n"
	for name, c := range map[string]struct {
		settings string
		code     failure.Code
	}{
		"a script":      {trusted + fmt.Sprintf(waysToRunABlob["a step"], url, "job.sh"), failure.CommandFailed},
		"Custom Script": {fmt.Sprintf(waysToRunABlob["Custom Script"], url, "job.sh"), failure.CommandFailed},
		"an archive":    {trusted + "steps: [{name: a, files: [{uri: " + url + ", extract: true}], run: mark}]", failure.ArchiveInvalid},
		"a pinned file": {"steps: [{name: a, files: [{uri: " + url + ", sha256: " + pinOf("mark") + "}], run: mark}]", failure.HashMismatch},
		"a list":        {trusted + "stepsFrom: " + url, failure.SettingsInvalid},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := deploy(t, c.settings).Finish()
			if s.Code != int(c.code) || !bed.ContainsAll(bed.ShowStatus(s), "is a web page", "write /raw/ in its place") {
				t.Errorf("want %s with a hint, got %s", c.code, bed.ShowStatus(s))
			}
		})
	}
	t.Run("a page that is meant", func(t *testing.T) {
		t.Parallel()
		bed.WantSuccess(t, deploy(t, trusted+"steps: [{name: a, files: ['https://code.test/banner'], run: grep title banner}]").Finish())
	})
}

func TestStoragesOwnRefusalsHaveTheirOwnAdvice(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		file              string
		status            int
		errorCode, advice string
	}{
		"an archived blob":   {"https://ours.blob.core.windows.net/c/a", 409, "BlobArchived", "archive tier"},
		"a Data Lake URL":    {"https://ours.dfs.core.windows.net/c/a", 401, "NoAuthenticationInformation", ".blob. in place of .dfs."},
		"a pinned one":       {"{uri: 'https://ours.dfs.core.windows.net/c/a', sha256: " + pinOf("") + "}", 401, "NoAuthenticationInformation", ".blob. in place of .dfs."},
		"a disabled account": {"'https://ours.blob.core.windows.net/c/a?sig=signature'", 403, "AccountIsDisabled", "Enable the storage account"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := bed.NewVM(t)
			known := serveAtEveryHost(v, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("X-Ms-Error-Code", c.errorCode)
				w.WriteHeader(c.status)
			}))
			s := v.Deploy(bed.Settings{Public: known + "steps: [{name: a, files: [" + c.file + "], run: mark}]"})
			if s.Code == 0 || !bed.ContainsAll(s.Message, c.advice) {
				t.Errorf("want a failure with %q, got %s", c.advice, bed.ShowStatus(s))
			}
		})
	}
}
