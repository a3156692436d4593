package plan

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// maxSeeds is more than a week's run.
const maxSeeds = 100_000

// ParseSeeds reads a list of seeds and ranges, such as "7", "1-200" or "3,10-12".
func ParseSeeds(text string) (seeds []uint64, err error) {
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 32)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 32)
		if cmp.Or(firstErr, lastErr) != nil || last < first {
			return nil, fmt.Errorf("%q is not a seed or a range: write seeds like 7, 1-200 or 3,10-12", part)
		}
		if uint64(len(seeds))+last-first >= maxSeeds {
			return nil, fmt.Errorf("%q is more than %d seeds: split them into several runs", text, maxSeeds)
		}
		for seed := first; seed <= last; seed++ {
			seeds = append(seeds, seed)
		}
	}
	return seeds, nil
}
