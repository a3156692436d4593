// Package tcp is the TCP of a proxy's device: IP packets on one side, and net.Conns on the other.
//
// Its sender models the path's rate and delay, paces, and detects loss by time.
// Its buffers grow with what the other side takes, within a Budget that devices share.
// Packets are made only when the link asks for them, so none waits in a queue here.
//
// # Sending
//
// The sender measures the rate that the path delivers and its round trip without a queue,
// and paces at that rate in bursts of 1 ms. It reacts to what the path shows:
//
//   - Nothing yet: it doubles its rate in each round trip, from 10 segments.
//   - Loss with no queue, as on a radio link: it sends the segments again, and keeps its rate.
//   - A queue that lasts a round trip: it drains it. Delay that comes and goes, as on Wi-Fi, is no queue.
//   - Room for more: it probes every seven round trips, in steps that double.
//   - A buffer that overflows within 12 ms: it keeps that nearly empty. It rises by 0.5% in a round
//     trip, falls by 4% at a queue, and probes only after 20 round trips without one.
//   - A queue that another flow fills: it yields down to 55% of its best rate, and then runs CUBIC
//     until that flow is gone.
//   - Loss at a standing queue, or of over 15%: it lowers its rate.
//   - A longer round trip, or silence through three timeouts: it measures the path anew.
//
// Loss is detected by RACK (RFC 8985), whose reordering window widens after each needless
// retransmission. A timeout sends one segment, whose ACK shows what else is lost. Timeouts double up to 8 s.
//
// # Receiving
//
// The window starts at 64 KiB, and grows to four times what the reader takes in a round trip, up to
// 16 MiB. The ACK of a short request waits up to 20 ms for the answer to carry it, unless the peer
// seems to wait for it by Nagle's algorithm. ACKs to a peer behind DERP are paced: it would otherwise
// send its window in one burst, and a relay queues only 32 packets.
//
// # The budget
//
// An idle connection holds no buffer, and a stalled download about 16 KiB. A buffer may grow to half
// of what is free, so flows slow down alike and a new one still finds room. Each direction may always
// hold 8 KiB, so no connection is closed for want of memory.
//
// # Timers
//
// Keepalive sends 9 probes 75 s apart after 5 silent minutes. Unanswered data is given up after 15
// minutes, and a closed connection whose peer does not close after one. TIME_WAIT lasts 2 s, as
// WireGuard delivers no old duplicates. A device has up to 8,192 inbound handshakes under way, and
// one caller two thirds of that.
package tcp
