"""The learner interface: a model is learned from a list of sums."""

from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import msgspec
import numpy as np

from hushrec.cores import spread
from hushrec.data.catalogue import Catalogue
from hushrec.data.profiles import Floats, Positions, Profiles, blocks
from hushrec.data.ratings import Ratings, check_ratings
from hushrec.data.scale import Scale
from hushrec.errors import InputError
from hushrec.models.sums import NoisySum, Step, Terms

if TYPE_CHECKING:
    from hushrec.models.model import Model

State = dict[str, np.ndarray]
Shapes = dict[str, tuple[int, ...]]

_VALUES_PER_BLOCK = 500_000


class Figures(msgspec.Struct, frozen=True, kw_only=True):
    """The public figures: all that a learner's settings may depend on.

    `noise` is the deviation that a sum of unit vectors would carry if it took the whole privacy
    budget; a step with share s carries `noise / √s`. It is 0 for exact sums. `warm` says that
    the training resumes from an earlier model.
    """

    devices: int
    items: int
    scale: Scale | None
    noise: float = 0.0
    warm: bool = False

    def __post_init__(self) -> None:
        check_setting("the number of devices", self.devices, 1, 2**31)
        check_setting("the number of items", self.items, 1, 2**31)
        check_setting("the noise", self.noise or None, 1e-9, 1e12)


class Learner(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A method and its settings. Settings left at None are chosen from the public figures.

    `terms` runs on devices; `start`, `update` and `model` run on the recommender.
    """

    name: ClassVar[str]
    needs_ratings: ClassVar[bool] = True
    """False if play counts will do."""
    bears_noise: ClassVar[bool] = True
    """False if the method works only on exact sums."""

    def settle(self, figures: Figures) -> Self:
        """A copy with every open setting chosen. The methods below need a settled learner."""
        return self

    def steps(self, figures: Figures) -> list[Step]:
        """The sums to take, in order. With noise, their shares add up to at most 1."""
        raise NotImplementedError

    def shapes(self, figures: Figures, step: int) -> Shapes:
        """The arrays of the state that devices need for a step. The rest stays on the server."""
        raise NotImplementedError

    def start(
        self,
        figures: Figures,
        catalogue: Catalogue,
        rng: np.random.Generator,
        earlier: "Model[Any] | None",
    ) -> State:
        """The first state. An `earlier` model of this method may have another catalogue."""
        raise NotImplementedError

    def terms(self, figures: Figures, step: int, state: State, profiles: Profiles) -> Terms:
        """Each device's vector, from its own profile and the state alone; zeros if it is empty."""
        raise NotImplementedError

    def update(self, figures: Figures, step: int, state: State, total: NoisySum) -> State:
        """The next state. Cohorts differ from step to step, so read `total` per member."""
        raise NotImplementedError

    def converged(self, state: State) -> bool:
        """Whether the remaining steps can be skipped."""
        return False

    def parameters(self, figures: Figures, state: State) -> State:
        """The model's arrays. It must work once more than half of the steps are done."""
        raise NotImplementedError

    def model(self, figures: Figures, catalogue: Catalogue, parameters: State) -> "Model[Any]":
        """The model with these arrays, which are fresh from `parameters` or from a file."""
        raise NotImplementedError

    def work(self, step: Step, profiles: Profiles) -> Positions:
        """About how many numbers `terms` holds for each profile; it sizes the batches."""
        return profiles.counts * step.width + step.tail + 1

    def check(self, figures: Figures, earlier: "Model[Any] | None" = None) -> None:
        """Refuse data, or an earlier model, that this method cannot use."""
        if self.needs_ratings and figures.scale is None:
            raise InputError(
                f"{self.name} needs ratings on a scale, and these are play counts; "
                "use the ranking model, or read them with kind 'ratings'"
            )
        if earlier is None:
            return
        if earlier.learner.name != self.name:
            raise InputError(f"{self.name} cannot resume from a {earlier.learner.name} model")
        if self.needs_ratings and str(earlier.scale) != str(figures.scale):
            raise InputError(
                f"the earlier model has the scale {earlier.scale}, not {figures.scale}; "
                "train without it"
            )

    def resuming(self, earlier: "Model[Any]") -> Self:
        """A copy whose open settings agree with an earlier model, where they must."""
        return self

    def prepare(self, figures: Figures, earlier: "Model[Any] | None" = None) -> Self:
        """Check, then settle."""
        self.check(figures, earlier)
        # Sizes worked out from a narrow NumPy integer would overflow.
        settings = msgspec.structs.asdict(self).items()
        plain = {name: value.item() for name, value in settings if isinstance(value, np.generic)}
        learner = msgspec.structs.replace(self, **plain)
        return (learner if earlier is None else learner.resuming(earlier)).settle(figures)

    def fit(
        self, ratings: Ratings, *, seed: int | None = None, earlier: "Model[Any] | None" = None
    ) -> "Model[Any]":
        """Train in the clear, with no noise and no privacy: the twin of the private training."""
        check_training(self, ratings, earlier)
        check_setting("seed", seed, 0, 2**63 - 1)
        profiles, catalogue = ratings.profiles, ratings.catalogue
        figures = Figures(
            devices=len(profiles),
            items=len(catalogue),
            scale=ratings.scale,
            warm=earlier is not None,
        )
        learner = self.prepare(figures, earlier)
        state = learner.start(figures, catalogue, np.random.default_rng(seed), earlier)

        def added(number: int, step: Step, state: State, people: Positions) -> Floats:
            return learner.terms(figures, number, state, profiles.take(people)).added(step)

        for number, step in enumerate(learner.steps(figures)):
            parts = spread(partial(added, number, step, state), learner.batches(step, profiles))
            total = NoisySum.of(step, sum(parts, np.zeros(step.length)), len(profiles))
            state = learner.update(figures, number, state, total)
            if learner.converged(state):
                break
        return learner.model(figures, catalogue, learner.parameters(figures, state))

    def batch_size(self, step: Step) -> int:
        """The `work` that one call of `terms` should take on."""
        return max(_VALUES_PER_BLOCK, step.length)

    def batches(self, step: Step, profiles: Profiles) -> list[Positions]:
        return list(blocks(self.work(step, profiles), self.batch_size(step)))


def check_training(learner: object, ratings: object, earlier: object) -> None:
    """Name what a caller has passed in the wrong place."""
    if not isinstance(learner, Learner):
        raise InputError(f"expected a learner, such as hushrec.Factors(), not {learner!r:.60}")
    check_ratings(ratings)
    if earlier is not None and not hasattr(earlier, "learner"):
        raise InputError(
            f"earlier is a model, not a {type(earlier).__name__}; "
            "pass trial.model or hushrec.load(path)"
        )


def check_setting(name: str, value: float | None, low: float, high: float) -> None:
    """Refuse a setting outside its limits; whole limits call for a whole number."""
    kinds = (int, np.integer) if isinstance(low, int) else (int, float, np.number)
    if value is not None and not (isinstance(value, kinds) and low <= value <= high):
        wanted = "a whole number" if isinstance(low, int) else "a number"
        raise InputError(f"{name} must be {wanted} from {low:g} to {high:g}, not {value!r}")


def as_arrays(state: State) -> State:
    """Arithmetic turns an array without dimensions into a scalar, which is stored differently."""
    return {name: np.asarray(value) for name, value in state.items()}


def misfit(arrays: State, shapes: Shapes) -> str | None:
    """Why `arrays` are not exactly the finite arrays of `shapes`; None if they are."""
    if arrays.keys() != shapes.keys():
        return f"its arrays are not {', '.join(shapes) or 'none'}"
    for name, shape in shapes.items():
        if arrays[name].shape != shape:
            return f"{name} has the shape {arrays[name].shape}, not {shape}"
        if not np.isfinite(arrays[name]).all():
            return f"{name} is not finite"
    return None
