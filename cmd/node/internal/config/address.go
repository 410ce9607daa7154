package config

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// BindAddress checks a host:port to listen on.
func BindAddress(s string) (string, error) {
	s = strings.TrimSpace(s)
	host, port, err := net.SplitHostPort(s)
	if err != nil || host != "" && !isHost(host) {
		return "", fmt.Errorf("%.64q is not an address of the form host:port, such as 127.0.0.1:8080 or [::1]:8080", s)
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", fmt.Errorf("the port of %.64q is not a number from 0 to 65535", s)
	}
	return s, nil
}

// ListenAddress is BindAddress for a listener that may be Off.
func ListenAddress(s string) (string, error) {
	if strings.EqualFold(strings.TrimSpace(s), Off) {
		return Off, nil
	}
	return BindAddress(s)
}

// MemberAddress checks a host whose port may be left out.
func MemberAddress(s string) (string, error) {
	if s = strings.TrimSpace(s); isHost(strings.Trim(s, "[]")) {
		return s, nil
	}
	return BindAddress(s)
}

// JoinAddress is MemberAddress for another member, which has a host and cannot be on port 0.
func JoinAddress(s string) (string, error) {
	s, err := MemberAddress(s)
	if host, port, noPort := net.SplitHostPort(s); noPort == nil && (host == "" || port == "0") {
		return "", fmt.Errorf("%.64q names no host, or port 0, so no member can be reached there", s)
	}
	return s, err
}

func isHost(s string) bool {
	if ip, err := netip.ParseAddr(s); err == nil {
		return ip.Zone() == "" || isHost(ip.Zone())
	}
	const digits, letters = "0123456789.", "abcdefghijklmnopqrstuvwxyz-_"
	const maxHostBytes = 253
	mistypedIP := strings.Trim(s, digits) == ""
	return !mistypedIP && len(s) <= maxHostBytes && strings.Trim(strings.ToLower(s), digits+letters) == ""
}
