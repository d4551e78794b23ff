// Command receiver is the outside half of a wait step, to copy and build on. It checks a notification's
// signature, decides on the node, and answers through the node's callback, or in its reply if there is none.
package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// waiting is the data of a notification. docs/waiting.md lists all its fields.
type waiting struct {
	WaitID              string   `json:"waitId"`
	VMID                string   `json:"vmId"`
	VMName              string   `json:"vmName"`
	Addresses           []string `json:"addresses"`
	CallbackURL         string   `json:"callbackUrl"`
	CallbackToken       string   `json:"callbackToken"`
	CallbackCertificate string   `json:"callbackCertificate"`
}

type answer struct {
	Result  string `json:"result"`
	Message string `json:"message"`
	WaitID  string `json:"waitId"`
	VMID    string `json:"vmId"`
}

// admit is where your work goes: register the node, scan it, run a playbook. An error rejects the node.
func admit(node waiting) error {
	if len(node.Addresses) == 0 {
		return errors.New("the node has no address")
	}
	log.Printf("admitting %s (%s) at %s", node.VMName, node.VMID, node.Addresses[0])
	return nil
}

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "serve plain HTTP at this `address`; a fleet needs HTTPS in front of it")
	flag.Parse()
	verifier, err := webhooks.NewWebhook(os.Getenv("SIGNING_SECRET"))
	if err != nil {
		log.Fatalf("cannot use SIGNING_SECRET: %v", err)
	}
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening at http://%s/nodes", listener.Addr())
	routes := http.NewServeMux()
	routes.Handle("POST /nodes", &receiver{verifier: verifier})
	log.Fatal((&http.Server{Handler: routes, ReadTimeout: 10 * time.Second}).Serve(listener))
}

type receiver struct {
	verifier *webhooks.Webhook
	// seen has the id of each notification, since one can come twice. A node does not notify again
	// after a 2xx, so a real receiver stores its work before it replies.
	seen sync.Map
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, 64<<10))
	if err == nil {
		err = r.verifier.Verify(body, req.Header)
	}
	if err != nil {
		log.Printf("refused a request from %s: %v", req.RemoteAddr, err)
		http.Error(w, "the signature cannot be verified", http.StatusUnauthorized)
		return
	}
	var event struct {
		Type string  `json:"type"`
		Data waiting `json:"data"`
	}
	if json.Unmarshal(body, &event) != nil || event.Type != "afterboot.waiting" {
		http.Error(w, "this is not the notification of a wait", http.StatusBadRequest)
		return
	}
	if event.Data.CallbackURL == "" {
		// The node waits 30 s for this. If the reply is lost it asks again, and admit runs again.
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(decide(event.Data)); err != nil {
			log.Printf("cannot reply to %s: %v", event.Data.VMName, err)
		}
		return
	}
	if _, repeated := r.seen.LoadOrStore(req.Header.Get(webhooks.HeaderWebhookID), true); !repeated {
		go decideAndCallBack(event.Data)
	}
	w.WriteHeader(http.StatusAccepted)
}

// decide puts the waitId in the answer. A node ignores a reply that lacks it.
func decide(node waiting) answer {
	verdict := answer{Result: "success", Message: "admitted", WaitID: node.WaitID, VMID: node.VMID}
	if err := admit(node); err != nil {
		verdict.Result, verdict.Message = "failure", err.Error()
	}
	return verdict
}

func decideAndCallBack(node waiting) {
	verdict := decide(node)
	// The node may be rebooting. Its callback is the same when it is back.
	for giveUp := time.Now().Add(15 * time.Minute); time.Now().Before(giveUp); time.Sleep(5 * time.Second) {
		status, err := callBack(node, verdict)
		if err == nil {
			log.Printf("told %s %s: %d %s", node.VMName, verdict.Result, status, http.StatusText(status))
			return
		}
		log.Printf("cannot answer %s yet: %v", node.VMName, err)
	}
	log.Printf("gave up on %s", node.VMName)
}

// callBack trusts the one certificate that came in the signed notification. An error is worth another try.
func callBack(node waiting, verdict answer) (status int, err error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(node.CallbackCertificate))
	client := http.Client{
		Timeout:   15 * time.Second,
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
	}
	body, err := json.Marshal(verdict)
	if err != nil {
		return 0, err
	}
	req, err := http.NewRequest(http.MethodPost, node.CallbackURL, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	req.Header.Set("Authorization", "Bearer "+node.CallbackToken)
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusInternalServerError {
		return 0, fmt.Errorf("it answered %s", resp.Status)
	}
	return resp.StatusCode, nil
}
