package fetch

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// grant gives a token too short-lived to be used twice.
func grant(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintf(w, `{"access_token":%q,"expires_in":"60"}`, someToken)
}

func content(text string) http.HandlerFunc { return tagged(text, etagOf(text)) }

func tagged(text, etag string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if etag != "" {
			w.Header().Set("ETag", etag)
		}
		http.ServeContent(w, r, "", time.Unix(1e9, 0), strings.NewReader(text))
	}
}

// refuse echoes the request, as some servers do, secrets included.
func refuse(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(errorCodeHeader, code)
		w.WriteHeader(status)
		fmt.Fprint(w, r.URL, r.Header)
	}
}

func redirect(to string) http.HandlerFunc {
	return withHeader("Location", to, refuse(http.StatusFound, ""))
}

func withHeader(name, value string, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(name, value)
		next(w, r)
	}
}

// ignoring is a server that does not know these request headers.
func ignoring(next http.HandlerFunc, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, header := range headers {
			r.Header.Del(header)
		}
		next(w, r)
	}
}

// raw sends bytes that need not be HTTP, and hangs up.
func raw(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		check(err)
		defer conn.Close()
		must(io.WriteString(conn, text))
	}
}

// cut breaks the connection after n bytes of the body.
func cut(n int, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { next(cutter{w, n}, r) }
}

type cutter struct {
	http.ResponseWriter
	n int
}

func (c cutter) Write(data []byte) (int, error) {
	must(c.ResponseWriter.Write(data[:c.n]))
	c.ResponseWriter.(http.Flusher).Flush()
	panic(http.ErrAbortHandler)
}
