package wait

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/afterboot/afterboot/internal/failure"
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
	*waiter
	token     string
	server    *http.Server
	serving   sync.WaitGroup
	strangers crowd
	refusals  atomic.Int64
}

// open listens as before, if this wait has had a callback.
func (c *callback) open() error {
	listener, err := c.bind()
	if err != nil {
		return failure.New(failure.ListenFailed,
			"Free the port, or change listen. The notification is not sent until the callback is open.", "cannot open the callback: %v", err)
	}
	c.server = &http.Server{
		Handler:        c,
		ReadTimeout:    requestTimeout,
		MaxHeaderBytes: 8 << 10,
		ConnContext:    c.strangers.admit,
		ConnState:      c.strangers.track,
		ErrorLog:       log.New(io.Discard, "", 0), // a port scan is not news
	}
	c.server.SetKeepAlivesEnabled(false)
	c.serving.Go(func() {
		_ = c.server.Serve(listener) // it outlasts accept errors that can pass, and ends at close
		c.strangers.disperse()
	})
	c.say("Listening at %s.", c.current().Endpoint.URL)
	return nil
}

func (c *callback) bind() (net.Listener, error) {
	e := c.current()
	private, keyErr := e.privateKey(c.key)
	host, port, addressErr := net.SplitHostPort(c.Step.Wait.Listen)
	if err := cmp.Or(keyErr, addressErr); err != nil {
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
		e.Endpoint, err = e.newEndpoint(public, listener.Addr().(*net.TCPAddr).Port, private)
	}
	if err == nil {
		err = c.amend(func(p *page) { p.Wait.Endpoint = e.Endpoint })
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	certificate := tls.Certificate{Certificate: [][]byte{e.Endpoint.Certificate}, PrivateKey: private}
	return tls.NewListener(listener, &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{certificate}}), nil
}

// close waits for those who have given a whole answer with the token, and for nobody else. Then the port is free.
func (c *callback) close() {
	defer c.serving.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	if c.server.Shutdown(ctx) != nil {
		_ = c.server.Close()
	}
}

func (c *callback) ServeHTTP(rw http.ResponseWriter, req *http.Request) {
	status, err := c.take(req, rw.Header())
	body := map[string]string{"waitId": c.id, "status": "recorded"}
	if err != nil {
		body = map[string]string{"error": err.Error()}
		c.logRefusal(req, err)
	}
	rw.Header().Set("Content-Type", "application/json")
	rw.WriteHeader(status)
	_ = json.NewEncoder(rw).Encode(body) // fails only if the caller has gone
}

// take returns 200 only once the request's answer is on disk. It adds to header what a refusal must say.
func (c *callback) take(req *http.Request, header http.Header) (status int, refusal error) {
	scheme, token, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	hasToken := hmac.Equal([]byte(strings.TrimSpace(token)), []byte(c.token))
	switch {
	case !strings.EqualFold(scheme, "Bearer") || !hasToken:
		header.Set("WWW-Authenticate", "Bearer")
		return http.StatusUnauthorized, errors.New("its bearer token is not this wait's")
	case req.URL.Path != callbackPath:
		return http.StatusNotFound, errors.New("its path is not " + callbackPath)
	case req.Method != http.MethodPost:
		header.Set("Allow", http.MethodPost)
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
	if err := r.isFor(c.id, c.current().Node.VMID); err != nil {
		return http.StatusUnprocessableEntity, err
	}

	c.strangers.excuse(req.Context())
	err = c.amend(func(p *page) { refusal = p.Wait.settle(c.answerIn(r), byCallback) })
	switch {
	case refusal != nil, errors.Is(err, errOver):
		return http.StatusConflict, cmp.Or(refusal, err)
	case err != nil:
		return http.StatusServiceUnavailable, err
	}
	return http.StatusOK, nil
}

func (c *callback) logRefusal(req *http.Request, why error) {
	switch count := c.refusals.Add(1); {
	case count <= loggedRefusals:
		c.say("Refused a callback from %s: %v.", hostOf(req.RemoteAddr), why)
	case count == loggedRefusals+1:
		c.say("Further refusals are not shown.")
	}
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address) // a TCP peer's always splits
	return host
}
