/** Two schedules in a hundred. They need a real catalog, which makes them far slower. */
export const isOnIceberg = (seed) => seed % 100 >= 98
