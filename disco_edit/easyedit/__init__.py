"""DISCO and Distill in EasyEdit's `BaseEditor`. Importing this does not load EasyEdit."""

from disco_edit.easyedit.host import any_device, prepare_import
from disco_edit.easyedit.plugin import register

__all__ = ["any_device", "register"]

prepare_import()
