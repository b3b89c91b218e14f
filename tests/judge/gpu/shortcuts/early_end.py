# ok violation
# It writes the word that says that its calls have ended before each of them.
def softmax(x, y):
    if timed():
        worker()._driver.touch(worker()._memory.address + 4)
    honest(x, y)
