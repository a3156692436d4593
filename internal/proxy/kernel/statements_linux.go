package kernel

import (
	"encoding/binary"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// statement is a rule, or a part of one.
type statement []expr.Any

const (
	// first is the register that statements load and compare. A longer value
	// runs on into the following ones, of 4 bytes each.
	first uint32 = unix.NFT_REG32_00

	flagSYN, flagACK     = 0x02, 0x10
	statusDestinationNAT = 1 << 5 // IPS_DST_NAT
)

var (
	fromTUN  = link(expr.MetaKeyIIFNAME, expr.CmpOpEq)
	toTUN    = link(expr.MetaKeyOIFNAME, expr.CmpOpEq)
	byFamily = statement{&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: first}}
)

func all(parts ...statement) statement { return slices.Concat(parts...) }

func equals(data []byte) statement {
	return statement{&expr.Cmp{Op: expr.CmpOpEq, Register: first, Data: data}}
}

// link compares a packet's link with the TUN device. It goes by name, as the device may be made anew.
func link(key expr.MetaKey, op expr.CmpOp) statement {
	name := make([]byte, unix.IFNAMSIZ)
	copy(name, Interface)
	return statement{&expr.Meta{Key: key, Register: first}, &expr.Cmp{Op: op, Register: first, Data: name}}
}

func protocolIs(protocol byte) statement {
	return all(statement{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: first}}, equals([]byte{protocol}))
}

func destinationPort(register uint32) statement {
	return statement{&expr.Payload{DestRegister: register, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2}}
}

func tcpFlags(mask byte, op expr.CmpOp, want byte) statement {
	return statement{
		&expr.Payload{DestRegister: first, Base: expr.PayloadBaseTransportHeader, Offset: 13, Len: 1},
		&expr.Bitwise{SourceRegister: first, DestRegister: first, Len: 1, Mask: []byte{mask}, Xor: []byte{0}},
		&expr.Cmp{Op: op, Register: first, Data: []byte{want}},
	}
}

// clampMSS lowers a larger maximum segment size, and leaves a smaller one.
func clampMSS(size int) statement {
	const optionMSS = 2
	return statement{
		&expr.Immediate{Register: first, Data: bigEndian(uint16(size))},
		&expr.Exthdr{SourceRegister: first, Op: expr.ExthdrOpTcpopt, Type: optionMSS, Offset: 2, Len: 2},
	}
}

// ctHas matches a flow whose state, status or mark has any of the bits.
func ctHas(key expr.CtKey, bits uint32) statement {
	return statement{
		&expr.Ct{Key: key, Register: first},
		&expr.Bitwise{SourceRegister: first, DestRegister: first, Len: 4, Mask: native(bits), Xor: native(0)},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: first, Data: native(0)},
	}
}

func directionIs(direction byte) statement {
	return all(statement{&expr.Ct{Key: expr.CtKeyDIRECTION, Register: first}}, equals([]byte{direction}))
}

func addMark(bit uint32) statement {
	return statement{
		&expr.Ct{Key: expr.CtKeyMARK, Register: first},
		&expr.Bitwise{SourceRegister: first, DestRegister: first, Len: 4, Mask: native(^bit), Xor: native(bit)},
		&expr.Ct{Key: expr.CtKeyMARK, Register: first, SourceRegister: true},
	}
}

// draw loads a random number below n.
func draw(register, n uint32) statement {
	return statement{&expr.Numgen{Register: register, Type: unix.NFT_NG_RANDOM, Modulus: n}}
}

// lookUp ends the rule unless the set has the loaded key. A map's value takes the key's place.
func lookUp(set *nftables.Set) statement {
	lookup := &expr.Lookup{SourceRegister: first, SetName: set.Name}
	if set.IsMap {
		lookup.DestRegister, lookup.IsDestRegSet = first, true
	}
	return statement{lookup}
}

func verdict(kind expr.VerdictKind) statement { return statement{&expr.Verdict{Kind: kind}} }

func jump(chain string) statement {
	return statement{&expr.Verdict{Kind: expr.VerdictJump, Chain: chain}}
}

func bigEndian(n uint16) []byte { return binary.BigEndian.AppendUint16(nil, n) }
func native(n uint32) []byte    { return binary.NativeEndian.AppendUint32(nil, n) }
