"""A script that is over at once, so that only a tool's fixed costs show."""

print(sum(number * number for number in range(1000)))
