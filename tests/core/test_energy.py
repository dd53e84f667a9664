import numpy as np

from exporter.core.energy import counter_step, integrate_power


def test_a_counter_that_fell_gives_only_the_energy_since_its_reset():
    assert [counter_step(100.0, after) for after in (130.0, 100.0, 20.0)] == [(30, True), (0, True), (20, False)]
    joules, complete = counter_step(np.full(3, 100.0), np.array([130.0, 100.0, 20.0]))
    assert (joules.tolist(), complete.tolist()) == ([30, 0, 20], [True, True, False])


def test_power_is_integrated_as_the_mean_of_two_samples():
    assert integrate_power(10.0, 100.0, 300.0) == 2000
    joules = integrate_power(np.array([10.0, 5.0]), np.array([100.0, 300.0]), np.array([300.0, np.nan]))
    np.testing.assert_array_equal(joules, [2000, np.nan])
