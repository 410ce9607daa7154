package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"strings"

	"google.golang.org/grpc/metadata"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
)

// grpcAccess gives each token the rights that it has on the http listener.
type grpcAccess struct{ check, admin *digest }

// digest stands for a token, and hides its length too. It is nil for one that is not set.
type digest [sha256.Size]byte

func newGRPCAccess(tokens config.Tokens) grpcAccess {
	return grpcAccess{check: digestOf(tokens.Check), admin: digestOf(tokens.Admin)}
}

func digestOf(token string) *digest {
	if token == "" {
		return nil
	}
	return new(digest(sha256.Sum256([]byte(token))))
}

func (a grpcAccess) mayCall(authorization []string) bool {
	return a.check == nil || a.check.isIn(authorization) || a.admin.isIn(authorization)
}

func (a grpcAccess) mayRefund(ctx context.Context) bool {
	return a == grpcAccess{} || a.admin.isIn(metadata.ValueFromIncomingContext(ctx, "authorization"))
}

func (d *digest) isIn(authorization []string) bool {
	if d == nil || len(authorization) != 1 {
		return false
	}
	scheme, given, _ := strings.Cut(authorization[0], " ")
	got := sha256.Sum256([]byte(strings.TrimSpace(given)))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], d[:]) == 1
}
