package integration_test

import (
	"crypto/tls"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"slices"
	"strings"

	"github.com/ringfence/ringfence/internal/poll"
)

// A pod is what the tests read of one.
type pod struct {
	Metadata struct{ Name, UID, DeletionTimestamp string }
	Spec     struct {
		Containers [1]container
		Volumes    []struct {
			Name      string
			ConfigMap struct{ Name string }
			Secret    struct{ SecretName string }
		}
	}
}

type container struct {
	Args []string
	Env  []struct {
		Name, Value string
		ValueFrom   struct {
			FieldRef     struct{ FieldPath string }
			SecretKeyRef struct{ Name, Key string }
		}
	}
	Ports []struct {
		Name          string
		ContainerPort int
	}
	VolumeMounts                  []struct{ Name, MountPath string }
	ReadinessProbe, LivenessProbe *probe
}

type probe struct {
	HTTPGet   *struct{ Path, Port, Scheme string }
	TCPSocket *struct{ Port string }
}

// A placed pod has a network, and the files and variables that its spec asks for. The tests
// stand in for the kubelet only so far: they run a plain process, with no container.
type placed struct {
	container
	ns  namespace
	env []string
}

// place gives two pods addresses. They are not ready, so it returns the /etc/hosts that
// DNS would stand for once the headless Service lists them and the other does not.
func (p project) place(pods []pod, service string) (both [2]placed, hosts string) {
	a, b := wiredPair(p.t)
	for i, ns := range []namespace{a, b} {
		p.bind(pods[i])
		p.report(pods[i], fmt.Sprintf(`{"phase": "Running", "conditions": [], "podIP": %q, "podIPs": [{"ip": %[1]q}]}`, ns.ip))
		both[i] = p.prepare(pods[i], ns)
		hosts += fmt.Sprintf("%s %s-gossip.%s.svc\n", ns.ip, service, p.name)
	}
	for service, used := range map[string]bool{service + "-gossip": true, service: false} {
		poll.Until(p.t, fmt.Sprintf("%s has both pods, with use of them %v", service, used), func() bool {
			return maps.Equal(p.addresses(service), map[string]bool{a.ip: used, b.ip: used})
		})
	}
	return both, hosts
}

func (p project) bind(of pod) {
	p.kubectl(fmt.Sprintf(`{"apiVersion": "v1", "kind": "Binding", "metadata": {"name": %q}, "target": {"name": "machine"}}`, of.Metadata.Name), "create", "-f-")
}

func (p project) report(of pod, status string) {
	p.kubectl("", "patch", "pod", of.Metadata.Name, "--subresource=status", "--type=merge", "-p", `{"status": `+status+`}`)
}

// admit reports each pod of the chart's StatefulSet as ready, which lets the next be made.
func (p project) admit(n int) (pods []pod) {
	for i := range n {
		pods = append(pods, p.awaitPod(fmt.Sprint("ringfence-", i)))
		p.report(pods[i], longReady)
	}
	return pods
}

const longReady = `{"phase": "Running", "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}`

// complete runs a pod to its end, and reports how it went.
func (p project) complete(of pod, entrypoint string) {
	p.bind(of)
	out, err := exec.Command(entrypoint, p.prepare(of, p.ns).Args...).CombinedOutput()
	writeFile(p.t, p.dir, p.name+".log", string(out))
	p.report(of, map[bool]string{true: `{"phase": "Succeeded"}`, false: `{"phase": "Failed"}`}[err == nil])
}

// prepare puts each volume in a temporary directory, and rewrites the paths that lead there.
func (p project) prepare(of pod, ns namespace) placed {
	c := placed{container: of.Spec.Containers[0], ns: ns}
	dirs, moves := map[string]string{}, []string{}
	for _, mount := range c.VolumeMounts {
		dirs[mount.Name] = p.t.TempDir()
		moves = append(moves, mount.MountPath+"/", dirs[mount.Name]+"/")
	}
	move := strings.NewReplacer(moves...).Replace
	for _, volume := range of.Spec.Volumes {
		if name := volume.ConfigMap.Name; name != "" {
			var configMap struct{ Data map[string]string }
			p.get(&configMap, "configmap", name)
			for file, text := range configMap.Data {
				writeFile(p.t, dirs[volume.Name], file, move(text))
			}
		}
		if name := volume.Secret.SecretName; name != "" {
			for file, text := range p.secret(name) {
				writeFile(p.t, dirs[volume.Name], file, string(text))
			}
		}
	}
	for i, arg := range c.Args {
		c.Args[i] = move(arg)
	}

	fields := map[string]string{
		"status.podIP": ns.ip, "metadata.namespace": p.name, "metadata.labels['topology.kubernetes.io/zone']": "zone-of-" + of.Metadata.Name,
	}
	var earlier []string
	secrets := map[string]map[string][]byte{}
	for _, variable := range c.Env {
		value := strings.NewReplacer(earlier...).Replace(variable.Value) + fields[variable.ValueFrom.FieldRef.FieldPath]
		if ref := variable.ValueFrom.SecretKeyRef; ref.Name != "" {
			if secrets[ref.Name] == nil {
				secrets[ref.Name] = p.secret(ref.Name)
			}
			value = string(secrets[ref.Name][ref.Key])
		}
		if value == "" {
			p.t.Fatalf("nothing gives %s a value", variable.Name)
		}
		c.env = append(c.env, variable.Name+"="+value)
		earlier = append(earlier, "$("+variable.Name+")", value)
	}
	return c
}

// start runs the pods together, and waits until their probes pass.
func (p project) start(pods []placed, hosts, entrypoint string) (programs []*program) {
	for _, c := range pods {
		programs = append(programs, c.ns.launch(p.t, hosts, c.env, slices.Concat([]string{entrypoint}, c.Args)...))
	}
	for i, c := range pods {
		programs[i].await(p.t, "the pod is ready", func() bool { return c.passes(c.ReadinessProbe) })
		expect(p.t, "the pod is live", c.LivenessProbe == nil || c.passes(c.LivenessProbe), true)
	}
	return programs
}

func (c placed) port(name string) int {
	for _, port := range c.Ports {
		if port.Name == name {
			return port.ContainerPort
		}
	}
	return 0
}

func (c placed) passes(p *probe) bool {
	if p.TCPSocket != nil {
		return c.ns.listens(c.port(p.TCPSocket.Port))
	}
	url := fmt.Sprintf("%s://%s:%d%s", p.HTTPGet.Scheme, c.ns.ip, c.port(p.HTTPGet.Port), p.HTTPGet.Path)
	// Like the kubelet, the probe verifies no certificate and shows none.
	return c.ns.fetch(webRequest{url: url, tls: &tls.Config{InsecureSkipVerify: true}}).status == http.StatusOK
}
