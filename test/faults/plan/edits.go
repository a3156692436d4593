package plan

import "slices"

// cast chooses the seed's objects. The Ingress is the first, and one in the doomed namespace the last.
func (d *drawing) cast(prefix, doomed string) {
	add := func(kind Kind, namespace, name string, replicas int) {
		d.objects = append(d.objects, Object{
			Kind: kind, Namespace: namespace, Name: prefix + name, Place: Absent, Alias: "x", Tag: UsualTag, Replicas: replicas,
		})
	}
	add(Ingress, Namespace, "site", 0)
	add(Service, Namespace, "db", 0)
	switch d.IntN(3) {
	case 0:
		add(Egress, Namespace, "out", 0)
	case 1:
		add(Connector, "", "router", 1+d.IntN(2))
	default:
		add(Group, "", "group", 1+d.IntN(2))
		d.groups = append(d.groups, prefix+"group")
	}
	if d.IntN(4) == 0 {
		add(Rival, Namespace, "rival", 0)
	}
	if doomed != "" {
		add(pick(d, []Kind{Ingress, Service}), doomed, "guest", 0)
	}
}

// edits draws a round's edits. The first round provides a target for the seed's own fault.
func (d *drawing) edits(phase Phase, inTurn recipe) (steps []Step) {
	edit := func(i int, to Object) {
		if to != d.objects[i] {
			steps = append(steps, Step{Pause: d.pause(), Edit: &Edit{From: d.objects[i], To: to}})
			d.objects[i] = to
		}
	}
	switch phase {
	case Create:
		for _, i := range d.Perm(len(d.objects)) {
			to := d.placed(d.objects[i])
			for i == 0 && inTurn.target != nil && !inTurn.target(to) {
				to = d.placed(to)
			}
			edit(i, to)
		}
	case Change:
		// It goes on until the last round has something to remove.
		for count := 3 + d.IntN(4); len(steps) < count || !slices.ContainsFunc(d.objects[:3], Object.Served); {
			if i := d.IntN(len(d.objects)); slices.Contains([]string{Namespace, ""}, d.objects[i].Namespace) {
				edit(i, d.changed(d.objects[i]))
			}
		}
	case Remove:
		for _, i := range d.Perm(len(d.objects)) {
			edit(i, d.objects[i].at(Absent, ""))
		}
	}
	return steps
}

func (o Object) at(place Place, group string) Object {
	o.Place, o.Group = place, group
	return o
}

// placed puts an object in any place that serves its kind.
func (d *drawing) placed(o Object) Object {
	switch o.Kind {
	case Connector, Group:
		return o.at(Alone, "")
	case Rival:
		return o.at(Grouped, IngressGroup)
	case Egress:
		return pick(d, []Object{o.at(Alone, ""), o.at(Grouped, EgressGroup)})
	}
	return pick(d, []Object{o.at(Alone, ""), o.at(Pooled, ""), o.at(Grouped, pick(d, d.groups))})
}

// changed moves, hides, deletes, renames, retags or scales an object, or leaves it as it is.
func (d *drawing) changed(o Object) Object {
	if !o.Served() {
		return d.placed(o)
	}
	switch roll := d.IntN(8); {
	case roll == 0 && o.Kind != Group: // Objects may be on a group, so it goes only when they do.
		return o.at(Absent, "")
	case roll == 1 && o.Replicas == 0:
		return o.at(Hidden, "")
	case roll <= 3 && o.Kind != Group:
		o.Alias = map[string]string{"x": "y", "y": "x"}[o.Alias]
	case roll == 4:
		o.Tag = map[string]string{UsualTag: OtherTag, OtherTag: UsualTag}[o.Tag]
	case o.Replicas > 0:
		o.Replicas = 3 - o.Replicas
	default:
		return d.placed(o)
	}
	return o
}
