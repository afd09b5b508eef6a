"""Finds chains of stock's calls that one of our operators can replace.

A program is read one call at a time. A *rule* looks at the call, and at what is known of its
operands, and says what is known of its result: its *form*. `x[i]` has the form of messages, and so
has its product with weights. At a call that ends a chain, such as the scatter of those messages,
the rule gives a *fusion* instead, which computes that result from the chain's first operands.

The rules know nothing of PyG, or of how the program runs. `graph.py` reads Dynamo's graphs with
them, and `deferred.py` reads eager code, by putting off each call whose result has a form.
"""
