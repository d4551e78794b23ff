package wait

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
	"github.com/afterboot/afterboot/internal/retry"
)

const (
	requestTimeout = 10 * time.Second
	// closeGrace bounds the wait for an acknowledgement to leave.
	closeGrace = 5 * time.Second
	// loggedRefusals keeps a stranger from filling the step's log.
	loggedRefusals = 5
)

// callback is the HTTPS endpoint that takes an answer.
type callback struct {
	waiter    *waiter
	token     string
	server    *http.Server
	strangers crowd
	refusals  atomic.Int64
}

// listen opens the callback, as it was before if this wait has had one.
func (w *waiter) listen() (*callback, error) {
	listener, err := w.bind()
	if err != nil {
		return nil, &retry.Obstacle{Failure: failure.New(failure.ListenFailed,
			"Free the port, or change listen. The notification is not sent until the callback is open.", "cannot open the callback: %v", err)}
	}
	c := &callback{waiter: w, token: w.current().token(w.Book.Store.Key())}
	c.server = &http.Server{
		Handler:        c,
		ReadTimeout:    requestTimeout,
		MaxHeaderBytes: 8 << 10,
		ConnContext:    c.strangers.admit,
		ConnState:      c.strangers.track,
		ErrorLog:       log.New(io.Discard, "", 0), // a port scan is not news
	}
	c.server.SetKeepAlivesEnabled(false)
	go c.server.Serve(listener) //nolint:errcheck // it outlasts accept errors that can pass, and ends at close
	w.say("Listening at %s.", w.current().Endpoint.URL)
	return c, nil
}

func (w *waiter) bind() (net.Listener, error) {
	e := w.current()
	private, err := e.privateKey(w.Book.Store.Key())
	if err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(w.Step.Wait.Listen)
	if err != nil {
		return nil, err
	}
	public := host
	if host == "" || net.ParseIP(host).IsUnspecified() {
		public = e.Node.Addresses[0]
	}
	if net.ParseIP(public).IsLoopback() {
		host = public // nobody else could use the URL
	}
	if e.Endpoint.Port != 0 {
		port = strconv.Itoa(e.Endpoint.Port)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, err
	}
	if e.Endpoint.URL == "" {
		err := w.amend(func(p *page) (err error) {
			p.Wait.Endpoint, err = e.newEndpoint(public, listener.Addr().(*net.TCPAddr).Port, private)
			return err
		})
		if err != nil {
			return nil, errors.Join(err, listener.Close())
		}
	}
	return tls.NewListener(listener, &tls.Config{
		MinVersion:   tls.VersionTLS12,
		Certificates: []tls.Certificate{{Certificate: [][]byte{w.current().Endpoint.Certificate}, PrivateKey: private}},
	}), nil
}

// close waits for those who have given a whole answer with the token, and for nobody else.
func (c *callback) close() {
	c.strangers.disperse()
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	if c.server.Shutdown(ctx) != nil {
		_ = c.server.Close()
	}
}

func (c *callback) ServeHTTP(rw http.ResponseWriter, req *http.Request) {
	status, err := c.take(req)
	body := map[string]string{"waitId": c.waiter.id, "status": "recorded"}
	if err != nil {
		body = map[string]string{"error": err.Error()}
		c.logRefusal(req, err)
	}
	switch status {
	case http.StatusUnauthorized:
		rw.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusMethodNotAllowed:
		rw.Header().Set("Allow", http.MethodPost)
	}
	rw.Header().Set("Content-Type", "application/json")
	rw.WriteHeader(status)
	_ = json.NewEncoder(rw).Encode(body) // fails only if the caller has gone
}

// take returns 200 only once the request's answer is on disk.
func (c *callback) take(req *http.Request) (status int, refusal error) {
	scheme, token, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	switch {
	case !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(strings.TrimSpace(token)), []byte(c.token)) != 1:
		return http.StatusUnauthorized, errors.New("its bearer token is not this wait's")
	case req.URL.Path != callbackPath:
		return http.StatusNotFound, errors.New("its path is not " + callbackPath)
	case req.Method != http.MethodPost:
		return http.StatusMethodNotAllowed, errors.New("it is not a POST")
	}
	body, err := io.ReadAll(io.LimitReader(req.Body, maxReply+1))
	if err != nil {
		return http.StatusRequestTimeout, errors.New("its body did not arrive in full")
	}
	r, err := parseReply(body)
	if errors.Is(err, errTooLarge) {
		return http.StatusRequestEntityTooLarge, err
	} else if err != nil {
		return http.StatusBadRequest, err
	}
	w := c.waiter
	if err := r.isFor(w.id, w.current().Node.VMID); err != nil {
		return http.StatusUnprocessableEntity, err
	}

	c.strangers.excuse(req.Context())
	switch err := w.amend(func(p *page) error { return p.Wait.settle(w.answerIn(r), byCallback) }); {
	case errors.Is(err, errAnswered), errors.Is(err, errOver):
		return http.StatusConflict, err
	case err != nil:
		return http.StatusServiceUnavailable, err
	}
	return http.StatusOK, nil
}

func (c *callback) logRefusal(req *http.Request, why error) {
	switch count := c.refusals.Add(1); {
	case count <= loggedRefusals:
		c.waiter.say("Refused a callback from %s: %v.", hostOf(req.RemoteAddr), why)
	case count == loggedRefusals+1:
		c.waiter.say("Further refusals are not shown.")
	}
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address) // a TCP peer's always splits
	return host
}
