"""The module that a user's file runs in. See `file.UserFunction`.

Dataclasses, pickle and Keras look a class up by the name of its module, so it has to be a real one.
"""
