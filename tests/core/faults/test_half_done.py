from tests.harness import half_done


async def test_an_admit_that_is_killed_between_its_scripts_queues_each_event_once(fleet, other):
    await half_done.check_a_wide_admit(fleet, other)


async def test_a_change_of_order_that_is_killed_between_its_scripts_keeps_the_order(fleet, other):
    await half_done.check_a_change_of_order(fleet, other)
