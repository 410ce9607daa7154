package integration_test

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/internal/poll"
	"github.com/ringfence/ringfence/internal/testmode"
)

const (
	chart = "../../deploy/chart"
	// firstChart is the last commit whose chart named no cluster, and kept no state by default.
	firstChart = "1834d41"

	httpPort, adminPort = 8080, 9090
)

func TestKubernetes(t *testing.T) {
	testmode.Long(t)
	t.Parallel()
	k := startControlPlane(t)
	t.Run("the chart as a Deployment", func(t *testing.T) { chartAsDeployment(k.newProject(t, "plain")) })
	t.Run("the chart as a StatefulSet", func(t *testing.T) { chartAsStatefulSet(k.newProject(t, "kept")) })
	t.Run("the manifest for embedders", func(t *testing.T) { embeddersManifest(k.newProject(t, "prod")) })
	t.Run("a rollout", func(t *testing.T) { rolloutWaitsForEveryPod(k.newProject(t, "rolled")) })
	t.Run("two installs with one secret", func(t *testing.T) { installsStayApart(k.newProject(t, "one"), k.newProject(t, "other")) })
	t.Run("an upgrade of the first chart", func(t *testing.T) { upgradeOfFirstChart(k.newProject(t, "old")) })
}

func (p project) install(values string) {
	p.t.Helper()
	p.run(p.t, values, "helm", "install", "ringfence", chart, "-n", p.name, "-f-")
}

// upgrade also runs the chart's hook, if it comes to that.
func (p project) upgrade(values string) error {
	daemon, err := plainBinary()
	check(p.t, err)
	ended := make(chan error, 1)
	go func() {
		_, err := p.try(values, "helm", "upgrade", "ringfence", chart, "-n", p.name, "--timeout", poll.Patience.String(), "-f-")
		ended <- err
	}()
	poll.Until(p.t, "the upgrade ends", func() bool {
		for _, hook := range p.pods("metadata.name=ringfence-validate,status.phase=Pending") {
			p.complete(hook, daemon)
		}
		return len(ended) > 0
	})
	return <-ended
}

func expectRefusal(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want a refusal that says %q", err, cause)
	}
}

// A client calls the chart's daemons.
type client struct {
	project
	scheme string
	tls    *tls.Config
	tokens map[string][]byte
}

func (c client) call(on placed, port int, route, token, body string) webAnswer {
	return on.ns.fetch(webRequest{
		url:    fmt.Sprintf("%s://%s:%d%s", c.scheme, on.ns.ip, port, route),
		header: http.Header{"Authorization": {"Bearer " + string(c.tokens[token])}},
		body:   body, tls: c.tls,
	})
}

func (c client) awaitCluster(pods [2]placed) {
	for _, on := range pods {
		poll.Until(c.t, "the pods are one cluster", func() bool {
			return strings.Contains(c.call(on, adminPort, "/metrics", "read-token", "").body, "\nringfence_members 2\n")
		})
	}
}

func (c client) expectRemaining(on placed, policy string, want int) {
	c.t.Helper()
	a := c.call(on, httpPort, "/v1/check", "check-token", fmt.Sprintf(`{"policy": %q, "key": "alice"}`, policy))
	if !strings.Contains(a.body, fmt.Sprintf(`"remaining":%d,`, want)) {
		c.t.Errorf("got %d %s, want %d remaining", a.status, a.body, want)
	}
}

func chartAsDeployment(p project) {
	t := p.t
	daemon, err := plainBinary()
	check(t, err)
	const inMemory = `image: "ringfence:test", state: {enabled: false}`
	p.install(`{` + inMemory + `}`)
	c := client{project: p, scheme: "http", tokens: p.secret("ringfence")}
	pods, hosts := p.place(p.awaitPods(3), "ringfence")
	programs := p.start(pods[:], hosts, daemon)
	c.awaitCluster(pods)
	c.expectRemaining(pods[0], "default", 99)
	expect(t, "a check with no token", c.call(pods[0], httpPort, "/v1/check", "", `{}`).status, http.StatusUnauthorized)

	programs[0].terminate(t)
	programs[0].await(t, "the pod is not ready", func() bool { return !pods[0].passes(pods[0].ReadinessProbe) })
	c.expectRemaining(pods[0], "default", 98) // it serves on through its shutdown delay
	programs[0].awaitCleanExit(t)
	c.expectRemaining(pods[1], "default", 97)

	generation := func() string {
		return p.kubectl("", "get", "deployment", "ringfence", "-ojsonpath={.metadata.generation}")
	}
	first := generation()
	check(t, p.upgrade(`{`+inMemory+`, config: {policies: {api: {limits: [5/s]}}}}`))
	expect(t, "a new policy replaces the pods", generation() != first, false)
	expectRefusal(t, p.upgrade(`{`+inMemory+`, config: {policies: {api: {limits: [5/fortnite]}}}}`), "fortnite")
	expect(t, "the mistake is in force", strings.Contains(p.kubectl("", "get", "configmap", "ringfence", "-ojson"), "fortnite"), false)
	check(t, p.upgrade(`{`+inMemory+`, config: {cluster: {peer_timeout: 1s}}}`))
	expect(t, "a new setting replaces the pods", generation() != first, true)
	expect(t, "upgrades keep the secret", reflect.DeepEqual(p.secret("ringfence"), c.tokens), true)
}

// chartAsStatefulSet has client certificates in place of the check token.
func chartAsStatefulSet(p project) {
	t := p.t
	daemon, err := plainBinary()
	check(t, err)
	cert, key := selfSigned(t)
	p.kubectl("", "create", "secret", "generic", "tls", "--from-literal=tls.crt="+cert, "--from-literal=tls.key="+key, "--from-literal=ca.crt="+cert)
	p.install(`{image: "ringfence:test", shutdownDelaySeconds: 0, requireCheckToken: false,
		tls: {secretName: tls, requireClientCertificate: true},
		config: {cluster: {peer_timeout: 20s, min_members: 2}, policies: {billed: {limits: [100/1000h], durable: true}}}}`)
	pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
	check(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(pair.Leaf)
	c := client{p, "https", &tls.Config{ServerName: "127.0.0.1", RootCAs: roots, Certificates: []tls.Certificate{pair}}, p.secret("ringfence")}

	p.admit(2)
	made := p.awaitPods(3)
	expect(t, "the claims", p.kubectl("", "get", "persistentvolumeclaims", "-ojsonpath={.items[*].metadata.name}"),
		"state-ringfence-0 state-ringfence-1 state-ringfence-2")
	pods, hosts := p.place(made, "ringfence")
	programs := p.start(pods[:], hosts, daemon)
	c.awaitCluster(pods)
	members := c.call(pods[0], adminPort, "/v1/members", "read-token", "").body
	for _, of := range made[:2] {
		if zone := `"zone":"zone-of-` + of.Metadata.Name; !strings.Contains(members, zone) {
			t.Errorf("the members lack %s: %s", zone, members)
		}
	}
	c.expectRemaining(pods[0], "billed", 99)
	c.expectRemaining(pods[1], "billed", 98)
	stranger := client{p, "https", &tls.Config{ServerName: "127.0.0.1", RootCAs: roots}, c.tokens}
	expect(t, "the status of a check with no certificate", stranger.call(pods[0], httpPort, "/v1/check", "check-token", `{}`).status, 0)

	for _, running := range programs {
		running.kill()
	}
	// The second pod is made only once the first is ready, which it must be with fewer than min_members.
	for i := range pods {
		p.start(pods[i:i+1], hosts, daemon)
	}
	c.awaitCluster(pods)
	c.expectRemaining(pods[0], "billed", 97)
}

func rolloutWaitsForEveryPod(p project) {
	p.install(`{image: "ringfence:1"}`)
	pods := p.admit(3)
	p.report(pods[0], `{"conditions": []}`)
	status := func() string {
		return p.kubectl("", "get", "statefulset", "ringfence", "-ojsonpath={.status.observedGeneration} {.status.readyReplicas}")
	}
	poll.Equal(p.t, "the generation and the ready pods", status, "1 2")
	check(p.t, p.upgrade(`{image: "ringfence:2"}`))
	poll.Until(p.t, "the controller has acted on the upgrade", func() bool { return strings.HasPrefix(status(), "2 ") })
	replaced := func() bool { return p.awaitPod("ringfence-2").Metadata.UID != pods[2].Metadata.UID }
	expect(p.t, "a healthy pod is replaced while another is not ready", replaced(), false)

	p.report(pods[0], longReady)
	poll.Until(p.t, "the rollout goes on", replaced)
}

// installsStayApart gives each pod the other's address for one of its own cluster, as when an address is reused.
func installsStayApart(projects ...project) {
	t := projects[0].t
	daemon, err := plainBinary()
	check(t, err)
	secret, networks := rand.Text(), wired(t, 2)
	var pods [2]placed
	for i, p := range projects {
		p.kubectl("", "create", "secret", "generic", "shared", "--from-literal=secrets="+secret,
			"--from-literal=admin-token="+rand.Text(), "--from-literal=read-token="+rand.Text())
		p.install(`{image: "ringfence:test", existingSecret: shared, requireCheckToken: false, replicas: 1}`)
		pods[i] = p.prepare(p.awaitPod("ringfence-0"), networks[i])
		hosts := fmt.Sprintf("%s ringfence-gossip.%s.svc\n", networks[0].ip, p.name)
		p.start(pods[i:i+1], hosts, daemon)
	}
	for i, p := range projects {
		client{project: p, scheme: "http"}.expectRemaining(pods[i], "default", 99)
	}
}

// upgradeOfFirstChart follows the changelog, from a Deployment and then from a StatefulSet.
func upgradeOfFirstChart(p project) {
	t, old := p.t, p.t.TempDir()
	archive := filepath.Join(old, "chart.tgz")
	if out, err := exec.Command("git", "-C", "../..", "archive", "-o", archive, firstChart+":deploy", "chart").CombinedOutput(); err != nil {
		missing(t, "the project's history", fmt.Errorf("%w: %s", err, out))
	}
	const values = `{image: "ringfence:test"}`
	expectOldName := func() {
		config := p.kubectl("", "get", "configmap", "ringfence", `-ojsonpath={.data.ringfence\.yaml}`)
		expect(t, "the cluster keeps the name that its members and volumes have", strings.Contains(config, `name: ""`), true)
	}

	p.run(t, values, "helm", "install", "ringfence", archive, "-n", p.name, "-f-")
	p.awaitPods(3)
	expectRefusal(t, p.upgrade(values), "annotate deployment/ringfence helm.sh/resource-policy=keep")
	p.kubectl("", "annotate", "deployment/ringfence", "helm.sh/resource-policy=keep")
	check(t, p.upgrade(values))
	p.awaitPod("ringfence-0")
	expect(t, "the old pods and the first new one", len(p.pods("")), 4)
	expectOldName()
	p.kubectl("", "delete", "deployment/ringfence")
	p.run(t, "", "helm", "uninstall", "ringfence", "-n", p.name)
	poll.Until(t, "the pods are gone", func() bool { return len(p.pods("")) == 0 })

	p.run(t, values, "helm", "install", "ringfence", archive, "-n", p.name, "-f-", "--set=state.enabled=true")
	first := p.admit(3)[0]
	expectRefusal(t, p.upgrade(values), "delete statefulset/ringfence --cascade=orphan")
	p.kubectl("", "delete", "statefulset/ringfence", "--cascade=orphan")
	check(t, p.upgrade(values))
	poll.Equal(t, "the old pod's owner", func() string {
		return p.kubectl("", "get", "pod", "ringfence-0", "-ojsonpath={.metadata.ownerReferences[*].kind} {.metadata.uid}")
	}, "StatefulSet "+first.Metadata.UID)
	expectOldName()
}

func embeddersManifest(p project) {
	example, err := readmeBinary()
	check(p.t, err)
	p.kubectl("", "create", "secret", "generic", "ringfence", "--from-literal=secret="+rand.Text())
	p.kubectl("", "apply", "--validate=strict", "-f", "../../deploy/embedded.yaml")
	pods, hosts := p.place(p.awaitPods(3), "api")
	programs := p.start(pods[:], hosts, example)

	tries := 0
	poll.Until(p.t, "the pods count together", func() bool {
		tries++
		key := fmt.Sprint("customer-", tries)
		return pods[0].ns.spendOnReadme(p.t, key) == 1 && pods[1].ns.spendOnReadme(p.t, key) == 2
	})

	// The same manifest and secret in another namespace, with a name that leads to one of those pods.
	programs[1].kill()
	other := p.newProject(p.t, "staging")
	other.kubectl("", "create", "secret", "generic", "ringfence", "--from-literal=secret="+string(p.secret("ringfence")["secret"]))
	manifest, err := os.ReadFile("../../deploy/embedded.yaml")
	check(p.t, err)
	other.kubectl(strings.ReplaceAll(string(manifest), "namespace: prod", "namespace: staging"), "apply", "-f-")
	stranger := other.prepare(other.awaitPods(3)[0], pods[1].ns)
	other.start([]placed{stranger}, hosts, example)
	expect(p.t, "the count in the first cluster", pods[0].ns.spendOnReadme(p.t, "both"), 1)
	expect(p.t, "the count in the other", stranger.ns.spendOnReadme(p.t, "both"), 1)
}
