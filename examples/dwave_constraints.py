"""Takes a constrained model to an annealer: a device's limits, the proof, the reads, and the decoded answer.

Five parcels go out in two vans, at the least cost. Nobody chooses a penalty or rounds a weight.
"""

import dimod
from dwave.samplers import SimulatedAnnealingSampler

import hardplus

WEIGHTS = {"books": 4, "chair": 3, "lamp": 1, "rug": 2, "tiles": 5}
CAPACITIES = {"small": 6, "large": 10}
COSTS = {
    "small": {"books": 2, "chair": 1, "lamp": 1, "rug": 2, "tiles": 3},
    "large": {"books": 5, "chair": 5, "lamp": 2, "rug": 4, "tiles": 6},
}

problem = dimod.ConstrainedQuadraticModel()
goes = {(parcel, van): dimod.Binary((parcel, van)) for parcel in WEIGHTS for van in CAPACITIES}
problem.set_objective(sum(COSTS[van][parcel] * bit for (parcel, van), bit in goes.items()))
for parcel in WEIGHTS:
    problem.add_constraint(sum(goes[parcel, van] for van in CAPACITIES) == 1, label=f"{parcel} in one van")
for van, capacity in CAPACITIES.items():
    load = sum(weight * goes[parcel, van] for parcel, weight in WEIGHTS.items())
    problem.add_constraint(load <= capacity, label=f"room in the {van} van")

# The device takes whole numbers from -31 to 31, and 15 couplings at each spin.
compiled = hardplus.compile(problem, bits=6, max_degree=15)
print(f"{compiled.verdict}: each ground state is a best plan, and any broken rule costs at least {compiled.gap:g} more")
print(
    f"{compiled.spins} spins of degree {compiled.max_degree}, "
    f"couplings to {compiled.max_coupling:g}, fields to {compiled.max_field:g}"
)

bqm = hardplus.export(compiled.model, "dimod", vartype="SPIN").value
reads = SimulatedAnnealingSampler().sample(bqm, num_reads=200, seed=0)

answer = hardplus.decode(compiled.model, reads)
print(f"{answer.feasible} of {answer.rows} reads keep every rule, and the best costs {answer.best.objective}:")
for van in CAPACITIES:
    print(f"  {van} van:", ", ".join(parcel for parcel in WEIGHTS if answer.best.values[parcel, van]))
