"""Reading TTrees and RNTuples from ROOT files."""

import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import awkward as ak
import pyarrow as pa
import uproot

from anymass.io.locations import FileLocation
from anymass.io.reader import iterate_batch_ranges
from anymass.io.urls import InputFile, is_url, split_query

_TABLE_CLASS_NAMES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")


class RootReader:
    """The `Reader` of a ROOT file. A table's name is the tree's path within the file."""

    def __init__(self, path: str) -> None:
        self._file = InputFile(path)

    def list_tables(self) -> dict[str, list[str]]:
        with self._open_file() as file:
            return {
                name: list(_index_branches(file[name]))
                for name, class_name in file.classnames(cycle=False).items()
                if class_name in _TABLE_CLASS_NAMES
            }

    def iterate_batches(
        self, table_name: str, columns: Sequence[str], batch_size: int
    ) -> Iterator[pa.Table]:
        with self._open_file() as file:
            tree = file[table_name]
            # Read each branch separately: `tree.arrays` would evaluate each name as Python code.
            branches = _index_branches(tree)
            iterators = {
                name: _iterate_branch_batches(tree, name, branches[name], batch_size)
                for name in columns
            }
            for arrays in zip(*iterators.values(), strict=True):
                yield pa.table(arrays, names=list(iterators))

    def select_readable(self, table_name: str, columns: Sequence[str]) -> list[str]:
        """Return those of `columns` whose first entry can be decoded."""
        readable_columns = []
        with self._open_file() as file:
            tree = file[table_name]
            branches = _index_branches(tree)
            for name in columns:
                with suppress(ValueError):
                    next(_iterate_branch_batches(tree, name, branches[name], 1))
                    readable_columns.append(name)
        return readable_columns

    def list_friends(self, table_name: str) -> dict[str, FileLocation]:
        """Return the friends that `TTree::AddFriend` stored in a tree, by their aliases."""
        friends = {}
        with self._open_file() as file:
            if not isinstance(file[table_name], uproot.TTree):
                return {}
        with self._open_file(minimal_ttree_metadata=False) as file:
            for element in file[table_name].member("fFriends") or []:
                path = self._resolve_friend_path(str(element.member("fTitle")))
                location = FileLocation(path, "ROOT", str(element.member("fTreeName")))
                friends[str(element.member("fName"))] = location
        return friends

    def has_index(self, table_name: str) -> bool:
        """Return whether ROOT matches the entries of this tree by a key, as a friend."""
        with self._open_file(minimal_ttree_metadata=False) as file:
            tree = file[table_name]
            return isinstance(tree, uproot.TTree) and tree.member("fTreeIndex") is not None

    def _resolve_friend_path(self, stored_path: str) -> str:
        """Return the path of a friend's file. A relative one starts at this file's directory."""
        if not stored_path:
            return self._file.path
        if is_url(stored_path) and not is_url(self._file.path):
            raise ValueError(
                f"it names a friend at {stored_path}, and a URL within a file is not followed. "
                "Name the friend explicitly, as in 'main.root:tree + friend.root:tree'."
            )
        path, query = split_query(self._file.path)
        if is_url(path):
            return f"{path.rpartition('/')[0]}/{stored_path.rpartition('/')[2]}{query}"
        return os.path.join(os.path.dirname(path), stored_path)

    @contextmanager
    def _open_file(self, **options: Any) -> Iterator[Any]:
        is_remote = self._file.supports_range_requests()
        path = self._file.path if is_remote else self._file.get_local_path()
        # Passing a dict prevents uproot from splitting the path at a colon.
        with uproot.open({path: None}, array_cache=None, **options) as file:
            # ROOT writes the index of its objects last, but uproot may write it before the data.
            if (size := file.file.source.num_bytes) < file.file.fEND:
                raise ValueError(f"it is cut short, at {size:,} of {file.file.fEND:,} bytes")
            yield file


def _index_branches(tree: Any) -> dict[str, Any]:
    """Return each branch of `tree` by its name, or by its full path if the name is not unique."""
    items, names = tree.items(full_paths=True), tree.keys(full_paths=False)
    name_counts = Counter(names)
    # NanoAOD's RNTuples expose each branch under its usual name, and again in a hidden collection.
    return {
        name if name_counts[name] == 1 else path: branch
        for (path, branch), name in zip(items, names, strict=True)
        if not path.startswith("_collection")
    }


def _iterate_branch_batches(
    tree: Any, name: str, branch: Any, batch_size: int
) -> Iterator[pa.Array]:
    """Yield the entries of `branch`, called `name`, of `tree` in batches of `batch_size`.

    A block (a TTree basket or an RNTuple cluster) can only be decompressed in full. Each read
    therefore extends to the end of a block, and the extra entries are buffered for the next batch.
    """
    read_offset = 0
    buffered_arrays: list[pa.Array] = []
    try:
        block_ends = _get_block_ends(tree, branch) if batch_size > 1 else []
        for start, stop in iterate_batch_ranges(tree.num_entries, batch_size):
            if stop > read_offset or not stop:
                read_stop = min(block_ends[bisect_left(block_ends, stop) :], default=stop)
                array = branch.array(entry_start=read_offset, entry_stop=read_stop)
                buffered_arrays.append(ak.to_arrow(array, extensionarray=False))
                read_offset = read_stop
            entries = (
                pa.concat_arrays(buffered_arrays)
                if len(buffered_arrays) > 1
                else buffered_arrays[0]
            )
            yield entries[: stop - start]
            buffered_arrays = [entries[stop - start :]] if read_offset > stop else []
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"its branch {name!r} cannot be decoded: {error}") from error


def _get_block_ends(tree: Any, branch: Any) -> list[int]:
    """Return the entry indices at which the baskets or clusters of `branch` end, ascending."""
    if isinstance(branch, uproot.TBranch):
        return branch.entry_offsets
    return [cluster.num_first_entry + cluster.num_entries for cluster in tree.cluster_summaries]
