"""The digest: a quoted record of folded messages, made with no model.

`extract` turns messages into notes, by the `signs` of what a call is, and by what `user_messages`
knows of requests. `outdated` removes what later calls have replaced. `selection` takes the notes in
their order of need, and `in_use` fills the room that is left. `render` writes them, `build` does
all this to a size, and `stored` keeps the notes for the next fold.
"""
