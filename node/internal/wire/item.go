package wire

import "encoding/binary"

// A frame has a call or a reply for each decision, so those are not protobuf messages, which would be
// built, measured and then copied. They are items, laid end to end. An item is, in little-endian order:
//
//	8 bytes  its id
//	1 byte   a call's operation, or a reply's reason
//	1 byte   flags
//	2 bytes  the length of its fields, which are what a plain Allow needs
//	4 bytes  the length of its message, in protobuf, which has all else and whatever a later release adds
//	the fields, and the message
const itemHeadBytes = 16

// Item is a view of one call or reply.
type Item struct {
	ID              uint64
	code, flags     byte
	fields, message []byte
}

// Next reads the first of some items, and gives the rest.
func (m *Item) Next(items []byte) (rest []byte, err error) {
	if len(items) < itemHeadBytes {
		return nil, malformed("a call or a reply is cut short")
	}
	fields, message := uint64(binary.LittleEndian.Uint16(items[10:])), uint64(binary.LittleEndian.Uint32(items[12:]))
	if rest = items[itemHeadBytes:]; fields+message > uint64(len(rest)) {
		return nil, malformed("a call or a reply is cut short")
	}
	m.ID, m.code, m.flags = binary.LittleEndian.Uint64(items), items[8], items[9]
	m.fields, m.message = rest[:fields], rest[fields:fields+message]
	return rest[fields+message:], nil
}

// CountItems counts up to the first that is cut short.
func CountItems(items []byte) (n int) {
	var m Item
	for len(items) > 0 {
		items, _ = m.Next(items)
		n++
	}
	return n
}

// beginItem gives where the item's fields start, for endItem.
func beginItem(items []byte, id uint64, code, flags byte) ([]byte, int) {
	return appendWord(appendWord(items, id), uint64(code)|uint64(flags)<<8), len(items) + itemHeadBytes
}

func endItem(items []byte, start int, message []byte) []byte {
	binary.LittleEndian.PutUint16(items[start-6:], uint16(len(items)-start))
	binary.LittleEndian.PutUint32(items[start-4:], uint32(len(message)))
	return append(items, message...)
}

func appendWord[T ~int64 | ~uint64](b []byte, n T) []byte {
	return binary.LittleEndian.AppendUint64(b, uint64(n))
}

// wordAt reads the ith 8 bytes.
func wordAt(b []byte, i int) int64 { return int64(binary.LittleEndian.Uint64(b[8*i:])) }

func flag(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}
