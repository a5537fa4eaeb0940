def pytest_addoption(parser):
    parser.addoption("--random-graphs", type=int, default=400, help="how many random graphs to check")
