"""Scores with noise added: which is the largest, in what order they come, and their shares.

Each feature has a folder, and loads only when it is used. The modules beside them are shared.
"""
