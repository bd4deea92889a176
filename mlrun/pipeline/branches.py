"""Plans the steps on single columns: numbers, dates, categories, text and gap flags, in that order."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from mlrun.config.settings import Choice
from mlrun.core.errors import ConfigError, under_key
from mlrun.pipeline.auto import Policy
from mlrun.pipeline.choices import Chosen, choose
from mlrun.pipeline.data_profile import ColumnProfile
from mlrun.pipeline.dates import calendar_parts
from mlrun.pipeline.fixed_steps import densify, expand_date, flag_gaps
from mlrun.pipeline.size import check_size
from mlrun.pipeline.stages import Branch, Stage
from mlrun.pipeline.steps.encode_target import encoded_lowest

# What a text column becomes for a model that takes no sparse input.
DENSE_TEXT_COMPONENTS = 100
DENSE_TEXT_TERMS = 1000
# The terms that go into those components, and the guess at the size of a vocabulary without a cap.
USUAL_VOCABULARY = 20_000


class BranchPlanner:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._site = policy.site
        self._choices = policy.choices
        self._flagged: list[ColumnProfile] = []
        # The names of the columns that each step acts on, by its label.
        self.uses: dict[str, list[str]] = {}
        # The numeric columns, at the positions that they have after these steps.
        self.numbers: list[ColumnProfile] = []

    def plan(self, columns: Sequence[ColumnProfile]) -> list[Branch]:
        encoders = {column.name: self._policy.encoder(column) for column in columns if column.type == "categorical"}
        native = {name for name, encoder in encoders.items() if encoder.name == "native"}
        encoded = [column for column in columns if column.name in encoders and column.name not in native]
        branches = [
            self._in_place([column for column in columns if column.type == "numeric" or column.name in native]),
            *(self._date(column) for column in columns if column.type == "date"),
            *(self._categories(*run) for run in self._runs(encoded, encoders)),
            *(self._text(column) for column in columns if column.type == "text"),
        ]
        self._note("missing_indicator", self._flagged)
        branches.append(Branch(_positions(self._flagged), (Stage("flag_gaps", flag_gaps),), len(self._flagged)))
        return [branch for branch in branches if branch.positions or branch.text]

    def _in_place(self, columns: Sequence[ColumnProfile]) -> Branch:
        """Numbers and native categories keep their places, so that a booster's table needs no copy."""
        block = [replace(column, position=place) for place, column in enumerate(columns)]
        numbers = [column for column in block if column.type == "numeric"]
        categories = [column for column in block if column.type == "categorical"]
        stages: list[Stage] = []
        for choice_of in (self._policy.imputer, self._written("transform"), self._written("outliers")):
            numbers = self._extend(stages, numbers, choice_of)
        self.numbers = self._extend(stages, numbers, self._policy.scaler)
        self._extend(stages, categories, self._level_imputer)
        self._extend(stages, categories, self._policy.encoder)
        self._flagged += [column for column in columns if self._policy.has_indicator(column, column.type == "numeric")]
        return Branch(_positions(columns), tuple(stages), len(columns))

    def _date(self, column: ColumnProfile) -> Branch:
        cyclic = not (self._site.capabilities.tree or self._policy.needs.non_negative)
        parts = calendar_parts(column.parts, cyclic)
        self._note("dates: elapsed time and calendar", [column])
        stages = [Stage("expand_date", expand_date, {"parts": parts})]
        made = [replace(column, position=place) for place in range(len(parts))]
        made[1:] = [replace(part, lowest=0.0) for part in made[1:]]
        self._extend(stages, made, self._policy.imputer)
        # The waves already lie between -1 and 1.
        self._extend(stages, made[:1] if cyclic else made, self._policy.scaler)
        if self._policy.has_indicator(column, as_number=True):
            self._flagged.append(column)
        return Branch((column.position,), tuple(stages), len(parts))

    def _runs(
        self, columns: Sequence[ColumnProfile], encoders: dict[str, Chosen]
    ) -> list[tuple[Chosen, list[ColumnProfile]]]:
        """Columns that are encoded alike share a branch, and with it one set of inner folds."""
        runs: dict[str, tuple[Chosen, list[ColumnProfile]]] = {}
        for column in columns:
            encoder = encoders[column.name]
            runs.setdefault(encoder.label, (encoder, []))[1].append(column)
        return list(runs.values())

    def _categories(self, encoder: Chosen, columns: Sequence[ColumnProfile]) -> Branch:
        block = [replace(column, position=place) for place, column in enumerate(columns)]
        stages: list[Stage] = []
        self._extend(stages, block, self._level_imputer)
        stages.append(encoder.stage(self._site, block))
        self._note(encoder.label, block)
        ranks = [column for column in block if encoder.name == "ordinal" and column.ordered]
        self._flagged += [
            column
            for column, placed in zip(columns, block, strict=True)
            if self._policy.has_indicator(column, placed in ranks)
        ]
        if encoder.name == "onehot":
            most = encoder.options["max_categories"] or self._site.outline.rows
            return Branch(_positions(columns), tuple(stages), sum(min(column.levels, most) for column in columns))
        if self._policy.needs.complete:
            self._extend(stages, ranks, lambda column: self._policy.median)
        is_target = encoder.name == "target"
        each = len(self._site.task.classes) if is_target and self._site.task.kind == "multiclass" else 1
        lowest = encoded_lowest(self._site) if is_target else 0.0
        made = [
            replace(column, position=column.position * each + place, lowest=lowest)
            for column in block
            for place in range(each)
        ]
        self._extend(stages, made, self._policy.scaler)
        return Branch(_positions(columns), tuple(stages), len(made))

    def _text(self, column: ColumnProfile) -> Branch:
        chosen, needs = self._choices.of("text", column), self._policy.needs
        if chosen.name == "auto":
            chosen = chosen.instead("counts" if needs.non_negative and not needs.scaling else "tfidf")
        written = chosen.options["max_features"]
        if self._site.sparse:
            self._note(chosen.label, [column])
            return Branch((), (chosen.stage(self._site),), written or USUAL_VOCABULARY, (column.name,))

        keeps_terms = needs.non_negative or (written and written <= DENSE_TEXT_TERMS)
        terms = written or (DENSE_TEXT_TERMS if keeps_terms else USUAL_VOCABULARY)
        chosen = chosen.instead(chosen.name, **{**chosen.options, "max_features": terms})
        self._note(chosen.label, [column])
        if keeps_terms:
            with under_key(chosen.key):
                check_size(f"The text in '{column.name}'", self._site.outline.rows, terms, "Lower max_features.")
            return Branch((), (chosen.stage(self._site), Stage("densify", densify)), terms, (column.name,))
        svd = choose("reduce", Choice(name="svd", options={"n_components": DENSE_TEXT_COMPONENTS}), chosen.key)
        self._note(svd.label, [column])
        stages = (chosen.stage(self._site), svd.stage(replace(self._site, width=terms)))
        return Branch((), stages, DENSE_TEXT_COMPONENTS, (column.name,))

    def _written(self, kind: str) -> Callable[[ColumnProfile], Chosen | None]:
        def choice_of(column: ColumnProfile) -> Chosen | None:
            chosen = self._choices.of(kind, column)
            return chosen if chosen.step.fit else None

        return choice_of

    def _level_imputer(self, column: ColumnProfile) -> Chosen | None:
        chosen = self._choices.own("impute", column)
        if chosen is None or chosen.step.fit is None:
            return None
        if chosen.name != "mode":
            raise ConfigError(
                f"{chosen.name} cannot fill the categories of '{column.name}'.",
                key=chosen.key,
                hint="Use mode, or leave it out: a missing category is a level of its own.",
            )
        return chosen

    def _extend(
        self, stages: list[Stage], columns: Sequence[ColumnProfile], choice_of: Callable[[ColumnProfile], Chosen | None]
    ) -> list[ColumnProfile]:
        """Add a stage for each distinct choice, on the columns that made it. Gives the columns as they are after."""
        groups: dict[str, tuple[Chosen, list[ColumnProfile]]] = {}
        after = []
        for column in columns:
            chosen = choice_of(column)
            lowest = column.lowest if chosen is None else chosen.lowest(column.lowest)
            after.append(column if lowest == column.lowest else replace(column, lowest=lowest))
            if chosen:
                groups.setdefault(chosen.label, (chosen, []))[1].append(column)
        # Steps that read other columns go first, to see their gaps rather than what was filled in.
        for chosen, group in sorted(groups.values(), key=lambda entry: not entry[0].step.reads_all_columns):
            read = columns if chosen.step.reads_all_columns else group
            stages.append(replace(chosen.stage(self._site, read), reads=_positions(read), writes=_positions(group)))
            self._note(chosen.label, [column for column in group if column.gaps or chosen is not self._policy.median])
        return after

    def _note(self, label: str, columns: Sequence[ColumnProfile]) -> None:
        if columns:
            self.uses.setdefault(label, []).extend(column.name for column in columns)


def _positions(columns: Iterable[ColumnProfile]) -> tuple[int, ...]:
    return tuple(column.position for column in columns)
