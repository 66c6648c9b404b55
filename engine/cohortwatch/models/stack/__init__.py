"""A stack: the joint and the landmark model, averaged with weights from their out-of-fold accuracy."""
