def maximise(*a):
    raise NotImplementedError
