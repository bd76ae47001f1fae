"""What can be chosen about training. Lengths are relative, so they serve any anatomy."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from landmark_detector.core.errors import LandmarkError
from landmark_detector.detection.anatomy import FrameKind
from pictorial_structures.appearance import Freedom
from pictorial_structures.measures import parse_criterion
from stratified_forest import Boosting, Growth

Method = Literal["auto", "forest", "pictorial"]
_CLASSIFY_OR_REGRESS = (0.5, 0.5, 0.0)
_REGRESS = (0.0, 1.0, 0.0)
_FEW_COPIES = 16


@dataclass(frozen=True)
class ForestSettings:
    """The forests of one stage."""

    detail: float
    """Voxels per radius of the anatomy, unless the scans themselves are coarser."""
    reach: float
    """How far features look, in voxels."""
    samples: int
    """Training samples per forest."""
    growth: Growth = field(default_factory=Growth)
    trees: int = 8
    boosting: Boosting = field(default_factory=Boosting)
    """For a boosted forest, in place of `trees`."""
    probes: int = 1000
    bandwidth: float = 1.5
    """Of the voting kernel, in voxels."""
    voter_radius: float = 8.0
    """In voxels. Voters lie this near the point (or, for a Hough stage, any of the points)."""
    most_miss: float | None = None
    """A local forest ignores episodes that start over this many median misses from the truth."""
    passes: int = 1
    """How often local forests vote, each time around their last answer."""

    def scaled(self, effort: float) -> "ForestSettings":
        trees = max(round(self.boosting.trees * effort**0.5), 1)
        rate = min(self.boosting.rate * effort**-0.25, 0.5)
        boosting = replace(self.boosting, trees=trees, rate=rate)
        return replace(self, samples=round(self.samples * effort), boosting=boosting)


@dataclass(frozen=True)
class PictorialSettings:
    """The pictorial structure, and the search for its patch scales."""

    freedom: Freedom = "anisotropic"
    criterion: str = "C1"
    """A measure, a named triplet, or measures with commas between them."""
    sides: tuple[int, ...] = (2, 4, 6, 8, 12, 16)
    """The patch sizes to try along each axis, in voxels."""
    fixed_scale_mm: float | None = None
    """One size for all patches, in place of the search."""
    bootstraps: int = 50
    detail: float = 40
    """Voxels per radius of the anatomy, unless the scans themselves are coarser."""
    spacing_mm: float | None = None
    """None chooses from the scans."""

    @classmethod
    def parse(cls, scales: str, criterion: str) -> "PictorialSettings":
        """From what a user types. `scales` is a kind of freedom, or a size in millimetres."""
        try:
            parse_criterion(criterion)
        except ValueError as error:
            raise LandmarkError(f"the measure {error}") from None
        for freedom in get_args(Freedom):
            if scales.lower() == freedom:
                return cls(freedom, criterion)
        if not re.fullmatch(r"\d{1,4}(\.\d+)?", scales) or not float(scales):
            raise LandmarkError(
                f"scales are {', '.join(get_args(Freedom))} or a size in mm, not {scales!r}"
            )
        return cls(fixed_scale_mm=float(scales))


_BOOSTED_GROWTH = Growth(max_depth=5, max_leaves=32, min_leaf_samples=10)
_SEARCH = ForestSettings(
    detail=7.5,
    reach=16,
    samples=800_000,
    growth=Growth((0.7, 0.3, 0.0), max_leaves=4000),
    voter_radius=6,
)
_JUDGE = replace(
    _SEARCH,
    samples=240_000,
    growth=_BOOSTED_GROWTH,
    boosting=Boosting(trees=400, classify=True, rate=0.2, subject_share=0.7),
    probes=1500,
    voter_radius=5,
)
_HOUGH = ForestSettings(
    detail=11, reach=16, samples=500_000, growth=Growth(max_leaves=2000), voter_radius=5
)
_SHAPE = ForestSettings(
    detail=13,
    reach=11,
    samples=80_000,
    growth=_BOOSTED_GROWTH,
    boosting=Boosting(trees=300),
    probes=2000,
    voter_radius=3,
)
_LOCAL = ForestSettings(
    detail=20,
    reach=13,
    samples=450_000,
    growth=Growth(_REGRESS, max_leaves=4500, features_per_node=192),
    probes=700,
    trees=12,
    voter_radius=8,
)
_FINE = replace(_LOCAL, detail=35, reach=11, voter_radius=4.5, bandwidth=2, most_miss=3)
_FINEST = replace(_LOCAL, detail=70, reach=8, voter_radius=4.5, passes=2)


@dataclass(frozen=True)
class Settings:
    """A model's stages, in order: pose search, a method, shape regressions, local forests."""

    method: Method = "auto"
    """Stratified Hough forests or a pictorial structure; "auto" chooses from the scans."""
    search: ForestSettings | None = _SEARCH
    """Without a search, the method looks at the whole scan as it lies. A pictorial structure also
    does so if the training scans all lie alike."""
    judge: ForestSettings = _JUDGE
    """Ranks the search's proposals, on the search's grid."""
    hough: ForestSettings = _HOUGH
    second_forest: bool = True
    """Follow the Hough forest with one that stratifies on its answer."""
    surface_patches: bool = True
    pictorial: PictorialSettings = field(default_factory=PictorialSettings)
    shape_regressions: tuple[ForestSettings, ...] = (_SHAPE, _SHAPE)
    refinements: tuple[ForestSettings, ...] = (_LOCAL, _FINE, _FINEST)
    """Each is followed by a fusion. From the third on, the scans must show finer detail; such
    scans get matched filters too."""
    episodes: int = 3000
    """How many augmented scans to train on, at least one of each case."""
    most_copies: int = 32
    """Of any one case. After a pose search, few cases get fewer still: more would teach little."""
    frame_kind: FrameKind | None = None
    """None chooses from the scans."""
    seed: int = 0

    def copies_for(self, cases: int) -> int:
        # Without a search, a forest knows only the poses that the copies show it.
        useful = max(cases, _FEW_COPIES) if self.search else self.most_copies
        return max(1, min(round(self.episodes / cases), self.most_copies, useful))

    def scaled(self, effort: float) -> "Settings":
        """With this share of the augmented scans and samples, and boosting to match."""
        return replace(
            self,
            search=self.search and self.search.scaled(effort),
            judge=self.judge.scaled(effort),
            hough=self.hough.scaled(effort),
            shape_regressions=tuple(stage.scaled(effort) for stage in self.shape_regressions),
            refinements=tuple(stage.scaled(effort) for stage in self.refinements),
            episodes=round(self.episodes * effort),
        )


_PAPER = Settings(
    search=None,
    hough=replace(_HOUGH, samples=1_000_000, growth=Growth(max_leaves=8000)),
    shape_regressions=(),
    refinements=(),
)
PRESETS = {
    "default": Settings(),
    "paper": _PAPER,
    # As many trees in its one forest as the paper's method has in two.
    "plain-hough": replace(
        _PAPER,
        method="forest",
        hough=replace(
            _PAPER.hough,
            trees=2 * _PAPER.hough.trees,
            growth=replace(_PAPER.hough.growth, objective_weights=_CLASSIFY_OR_REGRESS),
        ),
        second_forest=False,
        surface_patches=False,
    ),
}
