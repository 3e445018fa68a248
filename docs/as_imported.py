"""Tells the API reference what is only known on import, since it otherwise reads the source."""

import griffe


class AsImported(griffe.Extension):
    def on_module(self, *, mod, **kwargs):
        # The package computes its __all__.
        if mod.path == "condist":
            mod.exports = griffe.dynamic_import("condist.__all__")

    def on_class(self, *, cls, **kwargs):
        # Users only add and multiply terms. Their other members serve the estimators.
        if cls.path == "condist.terms.Terms":
            for member in cls.members.values():
                member.public = False
        # The spline estimators fill in their shared parameters and attributes.
        if cls.docstring and "{parameters}" in cls.docstring.value:
            cls.docstring.value = griffe.dynamic_import(cls.path).__doc__
