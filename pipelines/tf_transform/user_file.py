"""The module that a user's preprocessing file runs in. See `request.UserFunction`.

Dataclasses, pickle and Keras look a class up by the name of its module, so it has to be a real one.
"""
