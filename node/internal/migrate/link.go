package migrate

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/state"
)

// The numbers of the old protocol's fields, by their message, and of its values.
const (
	frameHello, frameCalls, frameReplies, framePart, framePartEnds, frameKind, frameSurvey = 1, 2, 4, 5, 6, 7, 10
	helloVersion, helloOldest, helloCluster, helloFrom, helloTo, helloStreams              = 1, 2, 3, 4, 5, 6
	memberName, memberAddr, memberPeerAddr                                                 = 1, 2, 3
	messageSeq, messageLeaving, requestGives, requestPolls                                 = 1, 2, 3, 6
	responseReports, responseMembers, responseReturned, transferPartition                  = 4, 5, 7, 1
	reportPartition, reportHolding, reportTerm                                             = 1, 3, 7
	callID, callOp, callPolicy, callKey, callPartition, callMore, policyName, moreAfter    = 1, 2, 3, 4, 11, 16, 1, 6
	replyID, replyOutcome, replyMore, moreTruncated, moreBundle                            = 1, 2, 21, 8, 10
	bundleRecords, bundleMono, bundleWall                                                  = 1, 2, 3

	requestKind, responseKind, reportKind = 1, 2, 4
	opDump, notHere                       = 19, 1
	termRandomBits                        = 22 // below the millisecond in which a term began
)

const (
	tick           = 100 * time.Millisecond
	copyEvery      = time.Second // or ten times as long as a copy took
	answerPatience = 5 * time.Second
	// The last alias leaves an old member within the 10 s that its Close allows.
	aliasEvery, lastAlias = 1500 * time.Millisecond, 5 * time.Second
	dumpsAtOnce           = 256
	maxMessageBytes       = 68 << 20
)

var errNoAnswer = errors.New("it did not answer in time")

// message is a protobuf message. Only a few are needed, and so have no generated code.
type message []byte

func (m message) with(field protowire.Number, v uint64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), v)
}

func (m message) withBytes(field protowire.Number, b []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), b)
}

// all yields the values of a field, each as a number or as bytes.
func (m message) all(field protowire.Number) func(func(uint64, message) bool) {
	return func(yield func(uint64, message) bool) {
		for number, kind, size := protowire.ConsumeField(m); size > 0; number, kind, size = protowire.ConsumeField(m) {
			_, _, tag := protowire.ConsumeTag(m)
			var v uint64
			var b []byte
			switch kind {
			case protowire.VarintType:
				v, _ = protowire.ConsumeVarint(m[tag:])
			case protowire.Fixed64Type:
				v, _ = protowire.ConsumeFixed64(m[tag:])
			case protowire.BytesType:
				b, _ = protowire.ConsumeBytes(m[tag:])
			}
			if m = m[size:]; number == field && !yield(v, b) {
				return
			}
		}
	}
}

func (m message) number(field protowire.Number) (v uint64) {
	for v = range m.all(field) {
	}
	return v
}

func (m message) bytes(field protowire.Number) (b message) {
	for _, b = range m.all(field) {
	}
	return b
}

func (m message) framed(kind uint64) message {
	return message{}.withBytes(framePart, m).with(framePartEnds, 1).with(frameKind, kind)
}

// link is the stream that an old member has opened. Either end may ask on it.
type link struct {
	*Deploy
	stream   grpc.ServerStream
	frames   chan message
	name     string
	leaving  atomic.Bool
	alias    bool // it was opened to one of our other names
	answered bool

	part    message            // of a long message
	answers map[uint64]message // by their kind
	replies []message
}

// Register serves the old protocol.
func (d *Deploy) Register(server *grpc.Server) {
	exchange := grpc.StreamDesc{StreamName: "Exchange", ServerStreams: true, ClientStreams: true, Handler: d.serve}
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "ringfence.peer.Peer", Streams: []grpc.StreamDesc{exchange}}, nil)
}

func (d *Deploy) serve(_ any, stream grpc.ServerStream) error {
	l := &link{Deploy: d, stream: stream, frames: make(chan message), answers: map[uint64]message{}}
	d.Go(func() {
		defer close(l.frames)
		for frame := []byte(nil); stream.RecvMsg(&frame) == nil; frame = nil {
			select {
			case l.frames <- frame:
			case <-stream.Context().Done():
			}
		}
	})
	if err := l.await(answerPatience, func() bool { return l.name != "" }); err != nil {
		return err
	}
	if l.alias {
		return l.await(time.Minute, func() bool { return false })
	}
	d.count(l, true)
	defer d.count(l, false)
	for began, due := (time.Time{}), time.Now(); ; {
		ending, idle := d.progress()
		if idle && !began.IsZero() {
			began, due = time.Time{}, began.Add(max(copyEvery, 10*time.Since(began)))
		}
		partitions := d.wanted(&d.fetched)
		if ending > 0 && len(partitions) == 0 {
			d.copied.Store(true)
		}
		if began.IsZero() && time.Now().After(due) || ending > 0 && len(partitions) == 0 {
			began, partitions = time.Now(), d.wanted(new([partition.Count]bool))
		}
		if err := l.fetch(partitions); err != nil {
			return err
		}
		rest := tick
		if ending > 0 {
			rest = tick / 10
		}
		if err := l.await(rest, func() bool { return false }); !errors.Is(err, errNoAnswer) {
			return err
		}
	}
}

func (l *link) send(frame []byte) { _ = l.stream.SendMsg(&frame) } // RecvMsg fails too

// await takes frames until something is done, for as long as its patience lasts.
func (l *link) await(patience time.Duration, done func() bool) error {
	timeout := time.After(patience)
	for !done() {
		select {
		case frame, open := <-l.frames:
			if !open {
				return errors.New("the stream has ended")
			}
			if err := l.take(frame); err != nil {
				return err
			}
		case <-timeout:
			return errNoAnswer
		}
	}
	return nil
}

func (l *link) take(frame message) error {
	if l.name == "" {
		return l.greet(frame.bytes(frameHello))
	}
	for _, reply := range frame.all(frameReplies) {
		l.replies = append(l.replies, reply)
	}
	for _, call := range frame.all(frameCalls) {
		l.send(message{}.withBytes(frameReplies, message{}.with(replyID, call.number(callID)).with(replyOutcome, notHere)))
	}
	if frame.number(frameSurvey) != 0 {
		l.send(message{}.framed(reportKind)) // which reads as no answer, at once
	}
	if l.part = append(l.part, frame.bytes(framePart)...); len(l.part) > maxMessageBytes || len(l.replies) > dumpsAtOnce {
		return errors.New("it sent more than it was asked for")
	}
	if kind := frame.number(frameKind); frame.number(framePartEnds) != 0 {
		switch kind {
		case requestKind:
			l.answer(l.part)
		case responseKind, reportKind:
			l.answers[kind] = l.part
		}
		l.part = nil
	}
	return nil
}

// answer says that we are leaving, and returns whatever is handed off. But the last old member
// waits 3 s from when it last saw a member that stays. So while its last copy is unfinished, it is
// told of aliases, each of which stays for one answer.
func (l *link) answer(request message) {
	response, leaving := message{}.with(messageSeq, request.number(messageSeq)), request.number(messageLeaving) != 0
	l.leaving.Store(leaving)
	ending := l.hurried()
	needsTime := ending > 0 && ending < lastAlias
	if !l.alias || l.answered || !leaving || !needsTime {
		response = response.with(messageLeaving, 1)
	}
	for _, transfer := range request.all(requestGives) {
		response = response.with(responseReturned, transfer.number(transferPartition))
	}
	if needsTime {
		response = response.withBytes(responseMembers, l.member(fmt.Sprint(l.Group.Self().Name, "+", int(ending/aliasEvery))))
	}
	l.answered = true
	l.send(response.framed(responseKind))
}

func (l *link) member(name string) message {
	self := l.Group.Self()
	return message{}.withBytes(memberName, []byte(name)).withBytes(memberAddr, []byte(self.Addr)).withBytes(memberPeerAddr, []byte(self.PeerAddr))
}

func (l *link) greet(hello message) error {
	from, to := hello.bytes(helloFrom).bytes(memberName), string(hello.bytes(helloTo))
	suffix, ours := strings.CutPrefix(to, l.Group.Self().Name)
	if string(hello.bytes(helloCluster)) != l.Cluster || !ours || len(from) == 0 || hello.number(helloStreams) == 0 {
		return errors.New("it is of another cluster, expects another member here, or is more than one release behind")
	}
	l.name, l.alias = string(from), suffix != ""
	hello = message{}.with(helloVersion, 1).with(helloOldest, 1).withBytes(helloCluster, []byte(l.Cluster))
	l.send(message{}.withBytes(frameHello, hello.withBytes(helloFrom, l.member(to)).withBytes(helloTo, from).with(helloStreams, 1)))
	return nil
}

// ask sends a frame, and gives the message of a kind that answers it, once so many replies have come too.
func (l *link) ask(frame message, kind uint64, replies int) (message, error) {
	l.replies, l.answers[kind] = nil, nil
	l.send(frame)
	err := l.await(answerPatience, func() bool { return l.answers[kind] != nil && len(l.replies) == replies })
	return l.answers[kind], err
}

// fetch asks which of some partitions the member leads, and offers their keys. With none, it is a ping.
func (l *link) fetch(partitions []int) error {
	request := message{}.with(messageSeq, l.seq.Add(1)).with(messageLeaving, 1)
	for _, p := range partitions {
		request = request.with(requestPolls, uint64(p))
	}
	response, err := l.ask(request.framed(requestKind), responseKind, 0)
	l.leaving.Store(response.number(messageLeaving) != 0)
	var dumps []*dump
	for _, report := range response.all(responseReports) {
		if report.number(reportHolding) != 0 {
			since := state.Stamp(report.number(reportTerm)>>termRandomBits) * state.Stamp(time.Millisecond)
			dumps = append(dumps, &dump{partition: int(report.number(reportPartition) % partition.Count), since: since})
		}
	}
	for len(dumps) > 0 && err == nil {
		batch := dumps[:min(len(dumps), dumpsAtOnce)]
		var unfinished []*dump
		unfinished, err = l.fetchPages(batch)
		dumps = slices.Concat(unfinished, dumps[len(batch):])
	}
	return err
}

// fetchPages gets the next page of each dump, and gives those that have more.
func (l *link) fetchPages(dumps []*dump) (unfinished []*dump, err error) {
	frame := message{}.with(frameSurvey, 1)
	for i, dp := range dumps {
		call := message{}.with(callID, uint64(i)).with(callOp, opDump).with(callPartition, uint64(dp.partition))
		call = call.withBytes(callPolicy, message{}.withBytes(policyName, []byte("ringfence"))).withBytes(callKey, []byte(dp.last.key))
		frame = frame.withBytes(frameCalls, call.withBytes(callMore, message{}.withBytes(moreAfter, []byte(dp.last.policy))))
	}
	survey, err := l.ask(frame, reportKind, len(dumps))
	if err != nil {
		return nil, err
	}
	// Fewer and fewer old members hold all the keys, so one that is missing may only have found no room.
	var report struct{ Stats struct{ Evictions int64 } }
	if gob.NewDecoder(bytes.NewReader(survey)).Decode(&report) != nil || report.Stats.Evictions > 0 {
		l.evicting.Store(true)
	}
	for _, reply := range l.replies {
		more, dp := reply.bytes(replyMore), dumps[reply.number(replyID)%uint64(len(dumps))]
		bundle := more.bytes(moreBundle)
		now := state.Now{Mono: l.Now().Mono, Wall: int64(bundle.number(bundleWall))}
		if now.Wall <= 0 {
			continue // the partition has moved, and the next round finds it
		}
		dp.pages = append(dp.pages, page{bundle.bytes(bundleRecords), wall(now.Wall) - wall(bundle.number(bundleMono)), now})
		if more.number(moreTruncated) == 0 {
			l.offer(dp)
			continue
		}
		for r := (reader{rest: bundle.bytes(bundleRecords)}); len(r.rest) > 0; {
			dp.last = r.record(0)
		}
		unfinished = append(unfinished, dp)
	}
	return unfinished, nil
}
