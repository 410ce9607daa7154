package wire

import (
	"github.com/ringfence/ringfence/internal/share"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

func writeShares(m *pb.KeyStatus, st *share.Status) {
	m.TenantCount, m.Contended = uint32(st.Count), st.Contended
	m.Tenants = writeAll(st.Tenants, func(m *pb.Tenant, t share.TenantStatus) {
		m.Name, m.Weight, m.Share, m.Waiting, m.Slots = []byte(t.Name), uint32(t.Weight), t.Share, uint32(t.Waiting), t.Slots
	})
}

func readShares(m *pb.KeyStatus, st *share.Status) (err error) {
	st.Count, st.Contended = int(m.TenantCount), m.Contended
	st.Tenants, err = readAll(m.Tenants, share.MaxListed, func(m *pb.Tenant) (t share.TenantStatus, err error) {
		if !(m.Share >= 0 && m.Share <= 1) || m.Slots < 0 {
			return t, malformed("a tenant has a share that cannot be")
		}
		return share.TenantStatus{Name: string(m.Name), Weight: int(m.Weight), Share: m.Share, Waiting: int(m.Waiting), Slots: m.Slots}, nil
	})
	return err
}
