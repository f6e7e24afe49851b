"""Loads a user's Python files, and hashes code by what it does rather than by how it is written."""

from cate_sweep.source_code.definitions import Definition, find_definition, is_trusted, name_definition, names_file
from cate_sweep.source_code.packages import package_hash
from cate_sweep.source_code.reachable import code_hash, files_hash
from cate_sweep.source_code.user_files import UserFiles, files_of, load_file, place_of

__all__ = [
    "Definition",
    "UserFiles",
    "code_hash",
    "files_hash",
    "files_of",
    "find_definition",
    "is_trusted",
    "load_file",
    "name_definition",
    "names_file",
    "package_hash",
    "place_of",
]
