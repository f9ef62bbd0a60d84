package quota

import "fmt"

// StaticShare returns the slots that each process may have, so that total holds
// with the most replicas there can be and the surge of a rollout on top.
func StaticShare(total, maxReplicas, surge int) (int, error) {
	if maxReplicas < 1 || surge < 0 {
		return 0, fmt.Errorf("quota: %d replicas with a surge of %d: there must be a replica, and no negative surge", maxReplicas, surge)
	}
	share := total / (maxReplicas + surge)
	if share < 1 {
		return 0, fmt.Errorf("quota: a total of %d leaves no slot for each of %d processes", total, maxReplicas+surge)
	}
	return share, nil
}
