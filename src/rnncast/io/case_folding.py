"""Case-insensitive matching of ids and categories, unless a table shows them to be distinct."""

import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from rnncast.data.notes import Note, format_quoted_list
from rnncast.data.panel import format_labels
from rnncast.data.ragged import Ints
from rnncast.io.ids import combine_codes, to_labels


def fold_case(text: str) -> str:
    """Normalize case, whitespace and Unicode form (NFKC), which differs between systems."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def match_spellings(texts: Iterable[str], canonical: Iterable[str]) -> dict[str, str]:
    """Map the `texts` not in `canonical` to its first entry that is equal after `fold_case`."""
    canonical = list(canonical)
    if not (unmatched := set(texts).difference(canonical)):
        return {}
    by_folded = {fold_case(text): text for text in reversed(canonical)}
    return {text: by_folded[fold_case(text)] for text in unmatched if fold_case(text) in by_folded}


def respell_ids(ids: pd.DataFrame, canonical_ids: pd.DataFrame) -> pd.DataFrame:
    """Return `ids` in the spelling of `canonical_ids`."""
    for name in ids.columns.intersection(canonical_ids.columns):
        if ids[name].dtype.kind not in "iuf":
            text = to_labels(ids[name]).set_axis(ids.index)
            if replacements := match_spellings(
                text.dropna().unique(), to_labels(canonical_ids[name]).dropna()
            ):
                ids = ids.assign(**{name: text.map(replacements).fillna(text)})
    return ids


def merge_case_variant_ids(
    series: Ints, ids: pd.DataFrame, times: Ints, notes: list[Note]
) -> tuple[Ints, pd.DataFrame]:
    """Merge ids that differ only in case and share no time, under the most frequent spelling.

    Return the updated `series` (one index per row) and `ids`.
    """
    if all(column.dtype.kind in "iuf" for _, column in ids.items()):
        return series, ids
    folded_codes = combine_codes(
        [pd.factorize(_fold_column(column))[0] for _, column in ids.items()], len(ids)
    )
    if folded_codes.max() + 1 == len(ids):
        return series, ids
    rows = pd.DataFrame({"folded": folded_codes[series], "time": times, "series": series})
    rows = rows[np.bincount(folded_codes)[rows["folded"]] > 1].drop_duplicates()
    is_distinct = np.isin(folded_codes, rows.loc[rows.duplicated(["folded", "time"]), "folded"])
    modal_variants = (
        pd.Series(np.bincount(series)).groupby(folded_codes).transform("idxmax").to_numpy()
    )
    kept_indices, new_indices = np.unique(
        np.where(is_distinct, np.arange(len(ids)), modal_variants), return_inverse=True
    )
    if len(kept_indices) < len(ids):
        text = "Joined each of these ids to one that differs only in letter case"
        notes.append(
            Note(
                f"{text}: "
                f"{format_quoted_list(format_labels(ids.drop(ids.index[kept_indices])), 5)}."
            )
        )
    return new_indices[series], ids.iloc[kept_indices].reset_index(drop=True)


def _fold_column(column: pd.Series) -> pd.Series:
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    return to_labels(pd.Series(cells)).fillna("").map(fold_case).iloc[codes]
