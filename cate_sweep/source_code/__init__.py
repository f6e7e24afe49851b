"""Loads a user's Python files, and hashes code by what it does rather than by how it is written."""

from cate_sweep.source_code.reachable import code_hash, files_hash
from cate_sweep.source_code.user_files import UserFiles, files_of, load_file, place_of

__all__ = ["UserFiles", "code_hash", "files_hash", "files_of", "load_file", "place_of"]
