package l4

// reservedShare is the part of an Exposure's limit that it may use while others
// fill the Engine: by default, 64 connections and 32 UDP flows.
const reservedShare = 256

// takeFor is take for an Exposure that has just counted the flow in own.
func (q *quota) takeFor(own *quota) bool {
	if own.used.Load() <= own.limit/reservedShare {
		q.used.Add(1)
		return true
	}
	return q.take()
}
