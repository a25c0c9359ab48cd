from tests.harness import half_done


async def test_the_release_finishes_an_admit_that_is_half_done(fleet, release):
    await half_done.check_a_wide_admit(fleet, await fleet.spawn("released", tree=release.tree))


async def test_the_release_keeps_the_order_while_a_change_of_it_is_half_done(fleet, release):
    await half_done.check_a_change_of_order(fleet, await fleet.spawn("released", tree=release.tree))
