"""Networks, optimizers and buffers that learners and curricula share."""
