"""Slicer's `qt` module, over PySide6, and as strict as PythonQt is.

Properties are attributes and hide their getters. Signals are named by their C++ signature. Enums
are flat. Wrapped objects take no new attributes, and numbers must be numbers.
"""

import enum
import operator

from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets

_MODULES = (QtWidgets, QtGui, QtCore, QtUiTools)


def _wrap(value):
    if isinstance(value, list):
        return [_wrap(item) for item in value]
    if isinstance(value, enum.Enum):
        return value.value
    return Wrapped(value) if type(value).__module__.startswith("PySide6") else value


def _unwrap(value):
    return value._target if isinstance(value, Wrapped | _Class) else value


def _call(function):
    return lambda *arguments: _wrap(function(*map(_unwrap, arguments)))


class Wrapped:
    def __init__(self, target):
        object.__setattr__(self, "_target", target)

    def _has_property(self, name):
        target = self._target
        return isinstance(target, QtCore.QObject) and target.metaObject().indexOfProperty(name) >= 0

    def __getattr__(self, name):
        if self._has_property(name):
            return _wrap(self._target.property(name))
        return _call(getattr(self._target, name))

    def __setattr__(self, name, value):
        # PySide6 ignores None, where PythonQt raises or shows the word "None".
        if value is None:
            raise TypeError(f"{name} cannot be None")
        if self._has_property(name) and type(self._target.property(name)) is int:
            value = operator.index(value)
        if not self._has_property(name) or not self._target.setProperty(name, _unwrap(value)):
            raise AttributeError(f"{type(self._target).__name__} has no writable property {name}")

    def connect(self, signature, slot):
        # PythonQt only prints a line for this, so the mistake would go unnoticed there.
        if self._target.metaObject().indexOfSignal(signature) < 0:
            raise AttributeError(f"{type(self._target).__name__} has no signal {signature}")
        getattr(self._target, signature.split("(")[0]).connect(
            lambda *values: slot(*map(_wrap, values))
        )
        return True


class _Class:
    def __init__(self, target):
        self._target = target

    def __call__(self, *arguments):
        return _call(self._target)(*arguments)

    def __getattr__(self, name):
        found = getattr(self._target, name)
        if isinstance(found, type):
            raise AttributeError(f"PythonQt's enums are flat: {name}")
        return _call(found) if callable(found) else found


def __getattr__(name):
    for module in _MODULES:
        if hasattr(module, name):
            return _Class(getattr(module, name))
    raise AttributeError(name)
