package integration_test

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/internal/poll"
)

const chart = "../../deploy/chart"

func TestKubernetes(t *testing.T) {
	t.Parallel()
	k := startControlPlane(t)
	t.Run("the chart as a Deployment", func(t *testing.T) { chartAsDeployment(k.newProject(t, "plain")) })
	t.Run("the chart as a StatefulSet", func(t *testing.T) { chartAsStatefulSet(k.newProject(t, "kept")) })
	t.Run("the manifest for embedders", func(t *testing.T) { embeddersManifest(k.newProject(t, "prod")) })
	t.Run("values that cannot work", func(t *testing.T) {
		for values, cause := range map[string]string{
			`{}`:                     "set image",
			`{image: a, replica: 2}`: "replica",
			`{image: a, config: {http: "0.0.0.0:80"}}`:          "config.http is set by the chart",
			`{image: a, config: {cluster: {join: [a]}}}`:        "config.cluster.join is set by the chart",
			`{image: a, config: {cluster: {min_members: 3}}}`:   "less than replicas",
			`{image: a, tls: {requireClientCertificate: true}}`: "needs tls.secretName",
		} {
			if _, err := k.try(values, "helm", "template", chart, "-f-"); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%s: got %v, want %q", values, err, cause)
			}
		}
	})
}

func (p project) install(values string) {
	p.t.Helper()
	p.run(p.t, values, "helm", "upgrade", "--install", "ringfence", chart, "-n", p.name, "-f-")
}

// A client calls the chart's daemons.
type client struct {
	project
	scheme string
	tls    *tls.Config
	tokens map[string][]byte
}

func (c client) call(on placed, port, route, token, body string) webAnswer {
	return on.ns.fetch(webRequest{
		url:    fmt.Sprintf("%s://127.0.0.1:%d%s", c.scheme, on.port(port), route),
		header: http.Header{"Authorization": {"Bearer " + string(c.tokens[token])}},
		body:   body, tls: c.tls,
	})
}

func (c client) awaitCluster(pods [2]placed) {
	for _, on := range pods {
		poll.Until(c.t, "the pods are one cluster", func() bool {
			return strings.Contains(c.call(on, "admin", "/metrics", "read-token", "").body, "\nringfence_members 2\n")
		})
	}
}

func (c client) expectRemaining(on placed, policy string, want int) {
	c.t.Helper()
	a := c.call(on, "http", "/v1/check", "check-token", fmt.Sprintf(`{"policy": %q, "key": "alice"}`, policy))
	if !strings.Contains(a.body, fmt.Sprintf(`"remaining":%d,`, want)) {
		c.t.Errorf("got %d %s, want %d remaining", a.status, a.body, want)
	}
}

func chartAsDeployment(p project) {
	t := p.t
	daemon, err := plainBinary()
	check(t, err)
	p.install(`{image: "ringfence:test"}`)
	c := client{project: p, scheme: "http", tokens: p.secret("ringfence")}
	pods, hosts := p.place(p.awaitPods(3), "ringfence")
	programs := p.start(pods, hosts, daemon)
	c.awaitCluster(pods)
	c.expectRemaining(pods[0], "default", 99)
	expect(t, "a check with no token", c.call(pods[0], "http", "/v1/check", "", `{}`).status, http.StatusUnauthorized)

	programs[0].terminate(t)
	programs[0].await(t, "the pod is not ready", func() bool { return !pods[0].passes(pods[0].ReadinessProbe) })
	c.expectRemaining(pods[0], "default", 98) // it serves on through its shutdown delay
	programs[0].awaitCleanExit(t)
	c.expectRemaining(pods[1], "default", 97)

	generation := func() string {
		return p.kubectl("", "get", "deployment", "ringfence", "-ojsonpath={.metadata.generation}")
	}
	first := generation()
	p.install(`{image: "ringfence:test", config: {policies: {api: {limits: [5/s]}}}}`)
	expect(t, "a new policy replaces the pods", generation() != first, false)
	p.install(`{image: "ringfence:test", config: {cluster: {peer_timeout: 1s}}}`)
	expect(t, "a new setting replaces the pods", generation() != first, true)
	expect(t, "upgrades keep the secret", reflect.DeepEqual(p.secret("ringfence"), c.tokens), true)
}

// chartAsStatefulSet also has TLS with client certificates.
func chartAsStatefulSet(p project) {
	t := p.t
	daemon, err := plainBinary()
	check(t, err)
	cert, key := selfSigned(t)
	p.kubectl("", "create", "secret", "generic", "tls", "--from-literal=tls.crt="+cert, "--from-literal=tls.key="+key, "--from-literal=ca.crt="+cert)
	p.install(`{image: "ringfence:test", state: {enabled: true}, shutdownDelaySeconds: 0,
		tls: {secretName: tls, requireClientCertificate: true},
		config: {cluster: {peer_timeout: 20s}, policies: {billed: {limits: [100/1000h], durable: true}}}}`)
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	check(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	c := client{p, "https", &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}, p.secret("ringfence")}

	// No pod is ready, and yet there are three: none waits for another.
	made := p.awaitPods(3)
	expect(t, "the claims", p.kubectl("", "get", "persistentvolumeclaims", "-ojsonpath={.items[*].metadata.name}"),
		"state-ringfence-0 state-ringfence-1 state-ringfence-2")
	pods, hosts := p.place(made, "ringfence")
	programs := p.start(pods, hosts, daemon)
	c.awaitCluster(pods)
	members := c.call(pods[0], "admin", "/v1/members", "read-token", "").body
	for _, of := range made[:2] {
		if zone := `"zone":"zone-of-` + of.Metadata.Name; !strings.Contains(members, zone) {
			t.Errorf("the members lack %s: %s", zone, members)
		}
	}
	c.expectRemaining(pods[0], "billed", 99)
	c.expectRemaining(pods[1], "billed", 98)
	stranger := client{p, "https", &tls.Config{RootCAs: roots}, c.tokens}
	expect(t, "the status of a check with no certificate", stranger.call(pods[0], "http", "/v1/check", "check-token", `{}`).status, 0)

	for _, running := range programs {
		running.kill()
	}
	p.start(pods, hosts, daemon)
	c.awaitCluster(pods)
	c.expectRemaining(pods[0], "billed", 97)
}

func embeddersManifest(p project) {
	example, err := readmeBinary()
	check(p.t, err)
	p.kubectl("", "create", "secret", "generic", "ringfence", "--from-literal=secret="+rand.Text())
	p.kubectl("", "apply", "--validate=strict", "-f", "../../deploy/embedded.yaml")
	pods, hosts := p.place(p.awaitPods(3), "api")
	p.start(pods, hosts, example)

	tries := 0
	poll.Until(p.t, "the pods count together", func() bool {
		tries++
		key := fmt.Sprint("customer-", tries)
		return pods[0].ns.spendOnReadme(p.t, key) == 1 && pods[1].ns.spendOnReadme(p.t, key) == 2
	})
}
